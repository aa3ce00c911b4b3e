#include "optimize/search.h"

#include "optimize/tuner_pairs.h"

#include <string.h>

/* What is expected of a job before it is measured: the mean and covariance of many curves that
 * physics allows, each free to stray smoothly from its formula. */

/* The unknowns, all logarithms: the baseline's time and power, and then each point's slowdown
 * and cost (the objective) as ratios to the baseline's. */
enum { SEARCH_BASE_TIME, SEARCH_BASE_POWER };

static inline size_t search_slowdown_of(size_t point)
{
    return 2 + 2 * point;
}

static inline size_t search_cost_of(size_t point)
{
    return 3 + 2 * point;
}

typedef struct {
    size_t size; /* the number of unknowns */
    double *mean;
    double *covariance; /* size by size */
} SearchPrior;

enum { CURVES = 48 };

/* How far a real curve strays from its formula over the whole range of settings. */
#define STRAY_TIME 0.04
#define STRAY_ENERGY 0.08
#define BENDING 10.0 /* the weight of straying in slope against straying in level */

/* Clocks and powers are fractions of those at the top. */
typedef struct {
    double scaling;  /* the share of time that follows 1/f */
    double knee;     /* the clock above which memory hides that share */
    double ridge;    /* the clock below which the voltage is at its floor */
    double floor_v;  /* that voltage */
    double standing; /* the share of power that no clock changes */
    double demand;   /* the power that the job would draw, over the baseline cap */
} Physics;

static double between(double low, double high, double share)
{
    return low + (high - low) * share;
}

/* Multiples of irrational numbers fill a cube more evenly than random ones, and need no seed. */
static Physics physics_of(unsigned curve)
{
    static const double PRIMES[] = {2, 3, 5, 7, 11, 13};
    double u[G_N_ELEMENTS(PRIMES)];
    for (size_t i = 0; i < G_N_ELEMENTS(PRIMES); i++)
        u[i] = fmod((curve + 0.5) * sqrt(PRIMES[i]), 1);
    return (Physics){
        .scaling = between(0.05, 1, u[0]),
        .knee = fmin(1, between(0.55, 1.7, u[1])),
        .ridge = between(0.55, 0.85, u[2]),
        .floor_v = between(0.7, 0.92, u[3]),
        .standing = between(0.2, 0.6, u[4]),
        .demand = between(0.45, 1.2, u[5]),
    };
}

static double time_at(const Physics *job, double clock)
{
    return 1 + job->scaling * fmax(job->knee / clock - 1, 0);
}

static double power_at(const Physics *job, double clock)
{
    double voltage = between(job->floor_v, 1, fmax(clock - job->ridge, 0) / (1 - job->ridge));
    return between(job->standing, 1, clock * voltage * voltage);
}

static double clock_at(const Physics *job, SearchKnob knob, double fraction)
{
    if (knob == SEARCH_CLOCK)
        return fraction;
    double low = 0.25, high = 1;
    for (int i = 0; i < 12; i++) {
        double middle = (low + high) / 2;
        *(job->demand * power_at(job, middle) > fraction ? &high : &low) = middle;
    }
    return high;
}

static void trace(const Physics *job, SearchKnob knob, double exponent, const double *fractions,
                  size_t count, double *curve)
{
    double found = clock_at(job, knob, 1);
    for (size_t i = 0; i < count; i++) {
        double clock = clock_at(job, knob, fractions[i]);
        double slowdown = log(time_at(job, clock) / time_at(job, found));
        curve[search_slowdown_of(i)] = slowdown;
        curve[search_cost_of(i)] =
            exponent * slowdown + log(power_at(job, clock) / power_at(job, found));
    }
}

/* Time and energy each wander from the baseline down, in their level and in their slope. */
static void add_straying(SearchPrior *prior, SearchKnob knob, double exponent,
                         const double *fractions, size_t count)
{
    /* Firmware answers a cap in ways of its own, which the formula follows less well. */
    double scale = knob == SEARCH_POWER_CAP ? 4 : 1, delay = exponent - 1;
    for (size_t i = 0; i < count; i++) {
        double *slowdown = prior->covariance + search_slowdown_of(i) * prior->size;
        double *cost = prior->covariance + search_cost_of(i) * prior->size;
        for (size_t j = 0; j < count; j++) {
            double near = 1 - MAX(fractions[i], fractions[j]);
            double far = 1 - MIN(fractions[i], fractions[j]);
            double shared = scale * near * (1 + BENDING * near * (far - near / 3));
            double time = STRAY_TIME * STRAY_TIME * shared;
            slowdown[search_slowdown_of(j)] += time;
            slowdown[search_cost_of(j)] += delay * time;
            cost[search_slowdown_of(j)] += delay * time;
            cost[search_cost_of(j)] += delay * delay * time + STRAY_ENERGY * STRAY_ENERGY * shared;
        }
    }
}

/* `fractions` are the points' settings over the baseline one. */
static SearchPrior search_prior_make(SearchKnob knob, SearchObjective objective,
                                     const double *fractions, size_t count)
{
    size_t size = search_slowdown_of(count);
    double exponent = search_time_exponent(objective);
    SearchPrior prior = {size, g_new0(double, size), g_new0(double, (size * size))};
    g_autofree double *curves = g_new0(double, (CURVES * size));
    for (unsigned c = 0; c < CURVES; c++) {
        Physics job = physics_of(c);
        trace(&job, knob, exponent, fractions, count, curves + c * size);
        for (size_t a = 0; a < size; a++)
            prior.mean[a] += curves[c * size + a] / CURVES;
    }
    for (size_t a = 0; a < size; a++) {
        for (size_t b = 0; b <= a; b++) {
            double sum = 0;
            for (unsigned c = 0; c < CURVES; c++)
                sum += curves[c * size + a] * curves[c * size + b];
            prior.covariance[a * size + b] = prior.covariance[b * size + a] =
                sum / CURVES - prior.mean[a] * prior.mean[b];
        }
    }
    add_straying(&prior, knob, exponent, fractions, count);
    /* Wide enough to leave the baseline's own time and power to the measurements. */
    prior.covariance[SEARCH_BASE_TIME * size + SEARCH_BASE_TIME] = 1;
    prior.covariance[SEARCH_BASE_POWER * size + SEARCH_BASE_POWER] = 1;
    return prior;
}

static void search_prior_clear(SearchPrior *prior)
{
    g_free(prior->mean);
    g_free(prior->covariance);
}

/* What the measurements say of the curve, supposing that runs scatter by so much and that the
 * curve is so rough: a Gaussian over the prior's unknowns, updated exactly. */

typedef struct {
    const SearchPrior *prior;
    size_t baseline;   /* the last point */
    double exponent;   /* of time in the cost */
    double noise;      /* the relative scatter of a run's time, and of its power */
    double roughness;  /* how far a setting's true time lies off the smooth curve */
    double log_weight; /* how well these two explain the measurements */
    double *mean, *variance;
    GArray *learnt; /* a row per observation: how far it moved each unknown, per deviation */
} SearchBelief;

/* A logarithm, and the deviation that it has besides the noise. */
typedef struct {
    double value, doubt;
} SearchObservation;

/* How each unknown would move per deviation of one more run's time, and then of its power. */
typedef struct {
    double *by_time, *by_power;
} SearchLesson;

/* Power lies off its smooth curve by this share of what time does. */
#define POWER_ROUGHNESS 0.7

/* What a run measures: one of the baseline's unknowns, plus multiples of its point's two. */
typedef struct {
    size_t base, point;
    double slowdown, cost;
} Gauge;

static Gauge time_gauge(size_t point)
{
    return (Gauge){SEARCH_BASE_TIME, point, 1, 0};
}

static Gauge power_gauge(const SearchBelief *belief, size_t point)
{
    return (Gauge){SEARCH_BASE_POWER, point, -belief->exponent, 1};
}

static double read_gauge(Gauge gauge, const double *unknowns)
{
    return unknowns[gauge.base] + gauge.slowdown * unknowns[search_slowdown_of(gauge.point)] +
           gauge.cost * unknowns[search_cost_of(gauge.point)];
}

/* The baseline lies off the smooth curve too, and all ratios to it share that. */
static void add_roughness(const SearchBelief *belief, Gauge gauge, double *row)
{
    if (gauge.point == belief->baseline)
        return;
    double rough = belief->roughness * belief->roughness;
    double time = rough * (gauge.slowdown + belief->exponent * gauge.cost);
    double cost = belief->exponent * time + rough * POWER_ROUGHNESS * POWER_ROUGHNESS * gauge.cost;
    for (size_t i = 0; i < belief->baseline; i++) {
        row[search_slowdown_of(i)] += i == gauge.point ? 2 * time : time;
        row[search_cost_of(i)] += i == gauge.point ? 2 * cost : cost;
    }
}

static void discount(Gauge gauge, const double *learnt, size_t size, double *row)
{
    double share = read_gauge(gauge, learnt);
    for (size_t a = 0; a < size; a++)
        row[a] -= share * learnt[a];
}

/* The covariance of every unknown with what the gauge reads. */
static void covary(const SearchBelief *belief, Gauge gauge, double *row)
{
    size_t size = belief->prior->size;
    const double *base = belief->prior->covariance + gauge.base * size;
    const double *slowdown = belief->prior->covariance + search_slowdown_of(gauge.point) * size;
    const double *cost = belief->prior->covariance + search_cost_of(gauge.point) * size;
    for (size_t a = 0; a < size; a++)
        row[a] = base[a] + gauge.slowdown * slowdown[a] + gauge.cost * cost[a];
    add_roughness(belief, gauge, row);
    for (size_t at = 0; at < belief->learnt->len; at += size)
        discount(gauge, &g_array_index(belief->learnt, double, at), size, row);
}

/* Divides a row by the deviation of the reading, which it returns. */
static double standardise(const SearchBelief *belief, Gauge gauge, double doubt, double *row)
{
    double deviation = sqrt(read_gauge(gauge, row) + belief->noise * belief->noise + doubt * doubt);
    double scale = 1 / deviation;
    for (size_t a = 0; a < belief->prior->size; a++)
        row[a] *= scale;
    return deviation;
}

static void condition_on(SearchBelief *belief, Gauge gauge, SearchObservation observation)
{
    size_t size = belief->prior->size;
    g_autofree double *row = g_new0(double, size);
    covary(belief, gauge, row);
    double deviation = standardise(belief, gauge, observation.doubt, row);
    double surprise = (observation.value - read_gauge(gauge, belief->mean)) / deviation;
    belief->log_weight -= surprise * surprise / 2 + log(deviation);
    for (size_t a = 0; a < size; a++) {
        belief->mean[a] += surprise * row[a];
        belief->variance[a] -= row[a] * row[a];
    }
    g_array_append_vals(belief->learnt, row, size);
}

static void search_belief_observe(SearchBelief *belief, size_t point, SearchObservation time,
                                  SearchObservation power)
{
    condition_on(belief, time_gauge(point), time);
    condition_on(belief, power_gauge(belief, point), power);
}

/* Fills the lesson's two arrays, each of the prior's size, for a run at `point`. */
static void search_belief_foresee(const SearchBelief *belief, size_t point, SearchLesson lesson)
{
    Gauge time = time_gauge(point), power = power_gauge(belief, point);
    covary(belief, time, lesson.by_time);
    standardise(belief, time, 0, lesson.by_time);
    covary(belief, power, lesson.by_power);
    discount(power, lesson.by_time, belief->prior->size, lesson.by_power);
    standardise(belief, power, 0, lesson.by_power);
}

static SearchBelief search_belief_make(const SearchPrior *prior, SearchObjective objective,
                                       double noise, double roughness)
{
    SearchBelief belief = {
        .prior = prior,
        .baseline = prior->size / 2 - 2,
        .exponent = search_time_exponent(objective),
        .noise = noise,
        .roughness = roughness,
        .mean = g_new(double, prior->size),
        .variance = g_new0(double, prior->size),
        .learnt = g_array_new(FALSE, FALSE, sizeof(double)),
    };
    memcpy(belief.mean, prior->mean, prior->size * sizeof(double));
    for (size_t a = 0; a < prior->size; a++)
        belief.variance[a] = prior->covariance[a * prior->size + a];
    double rough = 2 * roughness * roughness;
    for (size_t i = 0; i < belief.baseline; i++) {
        belief.variance[search_slowdown_of(i)] += rough;
        belief.variance[search_cost_of(i)] +=
            rough * (belief.exponent * belief.exponent + POWER_ROUGHNESS * POWER_ROUGHNESS);
    }
    return belief;
}

static void search_belief_clear(SearchBelief *belief)
{
    g_free(belief->mean);
    g_free(belief->variance);
    g_array_unref(belief->learnt);
}

/* Time over the limit counts as this many times its share in energy, which is more than it saves.
 */
#define OVERRUN_PRICE 3.0

/* Fractions of the baseline setting. */
#define FINEST_STEP 0.005  /* closer settings are as good as the same */
#define FAILURE_REACH 0.02 /* a setting this close to one that failed would fail too */
#define FIRST_DESCENT 0.25
#define DESCENT 0.2

#define LEAST_PROMISE 0.003 /* a smaller saving is not worth confirming */
#define LEAST_WEIGHT 0.03   /* a less likely belief has no say in what is measured */
#define WARM_UP_SLOWNESS 0.01
#define WARM_UP_POWER_DOUBT 0.01 /* a cold GPU leaks less */

/* Every pairing of the two is a belief, and all begin equally likely. */
static const double NOISES[] = {0.0005, 0.002, 0.005, 0.01, 0.02, 0.04};
static const double ROUGHNESSES[] = {0.002, 0.007, 0.025};
enum { BELIEFS = G_N_ELEMENTS(NOISES) * G_N_ELEMENTS(ROUGHNESSES), MOST_CONTENDERS = 24 };

typedef struct {
    double setting, fraction;
    unsigned runs;
    bool failed, excluded;
} Point;

struct Search {
    Point *points; /* ascending, and then the baseline */
    size_t baseline;
    SearchObjective objective;
    double limit; /* the logarithm of the greatest ratio of times, or unknown */
    SearchPrior prior;
    SearchBelief beliefs[BELIEFS];
    double weights[BELIEFS];
    double unit_s, unit_w; /* the first measurement, to which the others are scaled */
};

static void begin_beliefs(Search *search)
{
    for (size_t b = 0; b < BELIEFS; b++) {
        search->beliefs[b] =
            search_belief_make(&search->prior, search->objective, NOISES[b % G_N_ELEMENTS(NOISES)],
                               ROUGHNESSES[b / G_N_ELEMENTS(NOISES)]);
        search->weights[b] = 1.0 / BELIEFS;
    }
    search->unit_s = search->unit_w = NAN;
}

static void clear_beliefs(Search *search)
{
    for (size_t b = 0; b < BELIEFS; b++)
        search_belief_clear(&search->beliefs[b]);
}

Search *search_new(const SearchGoal *goal)
{
    Search *search = g_new0(Search, 1);
    search->objective = goal->objective;
    search->limit = log1p(goal->max_slowdown_pct / 100);
    search->points = g_new0(Point, goal->count + 1);
    double baseline = goal->baseline, below = 0;
    if (!(baseline > 0) && goal->count > 0)
        baseline = goal->settings[goal->count - 1];
    for (size_t i = 0; i < goal->count; i++) {
        double fraction = goal->settings[i] / baseline;
        if (fraction < below + FINEST_STEP || fraction > 1 - FINEST_STEP)
            continue;
        search->points[search->baseline++] = (Point){goal->settings[i], fraction, 0, false, false};
        below = fraction;
    }
    search->points[search->baseline] = (Point){SEARCH_BASELINE, 1, 0, false, false};

    g_autofree double *fractions = g_new(double, search->baseline + 1);
    for (size_t i = 0; i <= search->baseline; i++)
        fractions[i] = search->points[i].fraction;
    search->prior = search_prior_make(goal->knob, goal->objective, fractions, search->baseline + 1);
    begin_beliefs(search);
    return search;
}

void search_free(Search *search)
{
    clear_beliefs(search);
    search_prior_clear(&search->prior);
    g_free(search->points);
    g_free(search);
}

void search_forget(Search *search)
{
    clear_beliefs(search);
    begin_beliefs(search);
    for (size_t i = 0; i <= search->baseline; i++)
        search->points[i].runs = 0;
}

static size_t point_of(const Search *search, double setting)
{
    size_t point = 0;
    while (point < search->baseline && search->points[point].setting != setting)
        point++;
    return point;
}

static void observe(Search *search, size_t point, double time_s, double energy_j, bool warm_up)
{
    if (!known(search->unit_s)) {
        search->unit_s = time_s;
        search->unit_w = energy_j / time_s;
    }
    double slowness = warm_up ? WARM_UP_SLOWNESS : 0;
    SearchObservation time = {log(time_s / search->unit_s) - slowness, slowness};
    SearchObservation power = {log(energy_j / time_s / search->unit_w),
                               warm_up ? WARM_UP_POWER_DOUBT : 0};
    double greatest = -INFINITY, sum = 0;
    for (size_t b = 0; b < BELIEFS; b++) {
        search_belief_observe(&search->beliefs[b], point, time, power);
        greatest = fmax(greatest, search->beliefs[b].log_weight);
    }
    for (size_t b = 0; b < BELIEFS; b++)
        sum += search->weights[b] = exp(search->beliefs[b].log_weight - greatest);
    for (size_t b = 0; b < BELIEFS; b++)
        search->weights[b] /= sum;
}

void search_add(Search *search, double setting, double time_s, double energy_j)
{
    size_t point = point_of(search, setting);
    search->points[point].runs++;
    observe(search, point, time_s, energy_j, false);
}

void search_add_warm_up(Search *search, double time_s, double energy_j)
{
    observe(search, search->baseline, time_s, energy_j, true);
}

void search_exclude(Search *search, double setting)
{
    size_t failed = point_of(search, setting);
    search->points[failed].failed = true;
    for (size_t i = 0; i < search->baseline; i++) {
        Point *point = &search->points[i];
        bool close = fabs(point->fraction - search->points[failed].fraction) <= FAILURE_REACH;
        point->excluded |= i == failed || (close && point->runs == 0);
    }
}

double search_limit(Search *search, double limit, double setting)
{
    size_t above = 0;
    while (above < search->baseline && search->points[above].setting <= limit)
        above++;
    if (above == 0)
        return setting;
    for (size_t i = above; i < search->baseline; i++)
        search->points[i].excluded = true;
    return setting > limit ? search->points[above - 1].setting : setting;
}

bool search_has_choice(const Search *search)
{
    for (size_t i = 0; i < search->baseline; i++)
        if (!search->points[i].excluded)
            return true;
    return false;
}

/* The normal distribution function, to within a hundredth. */
static double chance(double deviations)
{
    if (fabs(deviations) > 4)
        return deviations > 0;
    return 1 / (1 + exp(-1.702 * deviations));
}

/* The loss of recommending a point is `kept` times its cost, plus `fine`. */
typedef struct {
    double kept; /* the chance that the pairs do not find it over the limit */
    double fine; /* for the time by which it is expected to overrun */
} Odds;

static Odds odds_of(const Search *search, double noise, double slowdown, double variance)
{
    if (!known(search->limit))
        return (Odds){1, 0};
    double error = noise * sqrt(2.0 / TUNER_LEAST_PAIRS);
    double allowance = MIN(2 * error, TUNER_OVERRUN_PCT / 100);
    double over = slowdown - search->limit, deviation = sqrt(MAX(variance, 1e-12));
    double beyond = chance(over / deviation);
    /* The second term stands for the deviation times the normal density. */
    double overrun = over * beyond + 1.6 * deviation * beyond * (1 - beyond);
    return (Odds){chance((allowance - over) / sqrt(deviation * deviation + error * error)),
                  OVERRUN_PRICE * MAX(overrun, 0)};
}

/* The loss if the point is so many deviations better than believed. */
static double loss_of(const Search *search, const SearchBelief *belief, size_t point, double luck)
{
    size_t slowdown = search_slowdown_of(point), cost = search_cost_of(point);
    double variance = fmax(belief->variance[slowdown], 0);
    Odds odds = odds_of(search, belief->noise, belief->mean[slowdown] - luck * sqrt(variance),
                        luck > 0 ? 0 : variance);
    return odds.kept * (belief->mean[cost] - luck * sqrt(fmax(belief->variance[cost], 0))) +
           odds.fine;
}

static double expected_loss(const Search *search, size_t point, double luck)
{
    double loss = 0;
    for (size_t b = 0; b < BELIEFS; b++)
        loss += search->weights[b] * loss_of(search, &search->beliefs[b], point, luck);
    return loss;
}

/* The point with the least expected loss among those from `lowest` up. */
static size_t best_point(const Search *search, size_t lowest, double *loss)
{
    size_t best = search->baseline;
    *loss = -LEAST_PROMISE;
    for (size_t i = lowest; i < search->baseline; i++) {
        double own = search->points[i].excluded ? INFINITY : expected_loss(search, i, 0);
        if (own < *loss) {
            *loss = own;
            best = i;
        }
    }
    return best;
}

static size_t lowest_measured(const Search *search)
{
    size_t point = 0;
    while (point < search->baseline && search->points[point].runs == 0)
        point++;
    return point;
}

/* A job may be several times slower at the bottom of the range, so that is approached in steps.
 * Two failures down there suggest a floor, which is approached by halves. The next usable setting
 * down is always within reach. */
static size_t lowest_in_reach(const Search *search)
{
    size_t from = lowest_measured(search), point = from;
    double floor =
        search->points[from].fraction - (from == search->baseline ? FIRST_DESCENT : DESCENT);
    for (size_t i = 0, failures = 0; i < from; i++)
        if (search->points[i].failed && ++failures >= 2)
            floor = fmax(floor, (search->points[i].fraction + search->points[from].fraction) / 2);
    for (size_t i = from; i-- > 0;)
        if (!search->points[i].excluded && (point == from || search->points[i].fraction >= floor))
            point = i;
    return point;
}

double search_winner(const Search *search)
{
    double loss;
    return search->points[best_point(search, lowest_measured(search), &loss)].setting;
}

typedef struct {
    size_t point[MOST_CONTENDERS + 2];
    size_t count;
} Contenders;

/* The leader, an even spread of the points that could beat it with luck, and the baseline. */
static Contenders contenders_of(const Search *search, size_t lowest, size_t leader, double to_beat)
{
    g_autofree size_t *hopeful = g_new(size_t, search->baseline + 1);
    size_t count = 0;
    for (size_t i = lowest; i < search->baseline; i++)
        if (i != leader && !search->points[i].excluded && expected_loss(search, i, 2) < to_beat)
            hopeful[count++] = i;
    Contenders contenders = {.count = 0};
    if (leader != search->baseline)
        contenders.point[contenders.count++] = leader;
    size_t taken = MIN(count, MOST_CONTENDERS);
    for (size_t k = 0; k < taken; k++)
        contenders.point[contenders.count++] = hopeful[k * count / taken];
    contenders.point[contenders.count++] = search->baseline;
    return contenders;
}

/* How much lower the best contender's loss is expected to be once the lesson is learnt. */
static double worth_of(const Search *search, const SearchBelief *belief,
                       const Contenders *contenders, SearchLesson lesson)
{
    /* The means of equally likely slices of the normal distribution. */
    static const double TIMES[] = {-1.58, -0.8, -0.37, 0, 0.37, 0.8, 1.58};
    static const double POWERS[] = {-1.4, -0.53, 0, 0.53, 1.4};
    enum { OUTCOMES = G_N_ELEMENTS(TIMES) * G_N_ELEMENTS(POWERS) };
    double least[OUTCOMES] = {0}, unlearnt = 0, learnt = 0;
    for (size_t c = 0; c + 1 < contenders->count; c++) {
        size_t slowdown = search_slowdown_of(contenders->point[c]);
        size_t cost = search_cost_of(contenders->point[c]);
        double shift = lesson.by_time[slowdown], sum = 0, *outcome = least;
        for (size_t t = 0; t < G_N_ELEMENTS(TIMES); t++) {
            Odds odds = odds_of(search, belief->noise, belief->mean[slowdown] + shift * TIMES[t],
                                belief->variance[slowdown] - shift * shift);
            double centre = belief->mean[cost] + lesson.by_time[cost] * TIMES[t];
            for (size_t p = 0; p < G_N_ELEMENTS(POWERS); p++, outcome++) {
                double loss = odds.kept * (centre + lesson.by_power[cost] * POWERS[p]) + odds.fine;
                *outcome = MIN(*outcome, loss);
                sum += loss;
            }
        }
        unlearnt = MIN(unlearnt, sum);
    }
    for (size_t o = 0; o < OUTCOMES; o++)
        learnt += least[o];
    return (unlearnt - learnt) / OUTCOMES;
}

SearchProbe search_probe(const Search *search, bool last)
{
    double to_beat;
    size_t lowest = lowest_in_reach(search), leader = best_point(search, lowest, &to_beat);
    Contenders contenders = contenders_of(search, lowest, leader, to_beat);
    g_autofree double *rows = g_new0(double, 2 * search->prior.size);
    SearchLesson lesson = {rows, rows + search->prior.size};
    SearchProbe best = {SEARCH_BASELINE, -INFINITY};
    for (size_t c = 0; c < contenders.count; c++) {
        double worth = 0;
        for (size_t b = 0; b < BELIEFS; b++) {
            if (search->weights[b] < LEAST_WEIGHT)
                continue;
            search_belief_foresee(&search->beliefs[b], contenders.point[c], lesson);
            worth +=
                search->weights[b] * worth_of(search, &search->beliefs[b], &contenders, lesson);
        }
        if (worth > best.worth)
            best = (SearchProbe){search->points[contenders.point[c]].setting, worth};
    }
    /* A leader below all that was measured cannot win until it has been run. */
    if (leader < lowest_measured(search) && best.worth < LEAST_PROMISE)
        best = (SearchProbe){search->points[leader].setting, LEAST_PROMISE};
    if (last && search->points[leader].runs == 0)
        best.setting = search->points[leader].setting;
    return best;
}

static double expected(const Search *search, size_t unknown)
{
    double sum = 0;
    for (size_t b = 0; b < BELIEFS; b++)
        sum += search->weights[b] * search->beliefs[b].mean[unknown];
    return sum;
}

SearchForecast search_forecast(const Search *search, double setting)
{
    size_t point = point_of(search, setting);
    double slowdown = expected(search, search_slowdown_of(point));
    double delay = (search_time_exponent(search->objective) - 1) * slowdown;
    return (SearchForecast){exp(slowdown), exp(expected(search, search_cost_of(point)) - delay)};
}

double search_risk(const Search *search, double setting, unsigned pairs)
{
    size_t cost = search_cost_of(point_of(search, setting));
    double freedom = tuner_pairs_freedom(pairs), t = stats_t95(tuner_pairs_freedom(pairs));
    double risk = 0;
    for (size_t b = 0; b < BELIEFS; b++) {
        const SearchBelief *belief = &search->beliefs[b];
        double error = belief->noise * hypot(belief->exponent, 1) * sqrt(2.0 / pairs);
        double saving = fmax(-belief->mean[cost], 0);
        double spread = sqrt(error * error * (1 + t * t / (2 * freedom)) + belief->variance[cost]);
        risk += search->weights[b] * saving * chance((t * error - saving) / spread);
    }
    return risk;
}

double search_noise(const Search *search)
{
    double sum = 0;
    for (size_t b = 0; b < BELIEFS; b++)
        sum += search->weights[b] * log(search->beliefs[b].noise);
    return exp(sum);
}
