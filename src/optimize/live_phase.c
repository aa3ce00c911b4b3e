#include "optimize/live_phase.h"

#include <string.h>

/* Levels differ by so many deviations, and at least by these shares. */
static const double DEVIATIONS = 4, LEAST_WORK_CHANGE = 0.012, LEAST_POWER_CHANGE = 0.03;

static const double SURE_DOUBT = 0.012;

/* A job may slow down by this many times what its clock does, and its power fall by this many. */
static const double MOST_SLOWING = 1.3, MOST_POWER_FALL = 4, POSSIBLE_SLACK = 0.01;

/* A phase is recent if it has had this share of the time, of which this much is remembered. */
static const double RECENT_SHARE = 0.05, RECENT_S = 40;

/* A job's response to a setting may wander. In this time it is taken to do so by this share of the
 * setting's depth. */
static const double WANDER_S = 100, WANDER = 0.03, DRIFT_DEVIATIONS = 1, STALE_S = 60;

/* A new phase's response may differ from another's by these shares of the depth. */
static const double OTHER_WORK = 0.4, OTHER_POWER = 0.25;

/* A phase's work joins the whole job's curve in parts of this length, by what is known then;
 * or, at a choice of which little is known, later. */
static const double FOLD_AFTER_S = 150;

static const struct {
    double roughness, chance;
} ROUGHNESSES[] = {{0.0005, 0.7}, {0.004, 0.25}, {0.02, 0.05}};

static double distance(LiveFigure a, LiveFigure b, double least)
{
    return fabs(a.mean - b.mean) / fmax(DEVIATIONS * hypot(a.doubt, b.doubt), least);
}

double live_levels_distance(LiveLevel a, LiveLevel b)
{
    return fmax(distance(a.work, b.work, LEAST_WORK_CHANGE),
                distance(a.power, b.power, LEAST_POWER_CHANGE));
}

bool live_levels_differ(LiveLevel a, LiveLevel b)
{
    return live_levels_distance(a, b) > 1;
}

static bool is_within(LiveFigure figure, double least, double most)
{
    double slack = POSSIBLE_SLACK + DEVIATIONS * figure.doubt;
    return figure.mean > least - slack && figure.mean < most + slack;
}

bool live_ratio_is_possible(LiveLevel ratio, double depth)
{
    double depth_log = -log1p(-depth);
    return is_within(ratio.work, 0, MOST_SLOWING * depth_log) &&
           is_within(ratio.power, -MOST_POWER_FALL * depth_log, 0);
}

void live_phases_init(LivePhases *phases, const SearchGoal *goal)
{
    *phases = (LivePhases){.settings = g_new(double, goal->count + 1),
                           .depths = g_new(double, goal->count + 1)};
    g_autofree double *fractions = g_new(double, goal->count + 1);
    phases->deepest = phases->baseline = search_list_choices(goal, phases->settings, fractions);
    unsigned count = phases->baseline + 1;
    for (unsigned i = 0; i < count; i++)
        phases->depths[i] = 1 - fractions[i];
    phases->prior = search_prior_make(&(SearchGoal){.knob = goal->knob}, fractions, count);
    phases->fixed = g_new0(LiveFixed, count);
    for (unsigned p = 0; p < LIVE_MOST_PHASES; p++) {
        phases->all[p].curve = g_new0(LiveLevel, count);
        phases->all[p].unfolded = g_new0(LiveCost, count);
    }
}

void live_phases_clear(LivePhases *phases)
{
    for (unsigned p = 0; p < LIVE_MOST_PHASES; p++) {
        g_free(phases->all[p].curve);
        g_free(phases->all[p].unfolded);
    }
    search_prior_clear(&phases->prior);
    g_free(phases->settings);
    g_free(phases->depths);
    g_free(phases->fixed);
}

static void add_fixed(LiveFixed *sum, const LivePhase *phase, unsigned choice)
{
    LiveLevel ratio = phase->curve[choice];
    double work_s = phase->unfolded[choice].work_s * exp(ratio.work.mean);
    double energy_j = phase->unfolded[choice].energy_j * exp(ratio.work.mean + ratio.power.mean);
    sum->work_s.mean += work_s;
    sum->work_s.doubt += work_s * ratio.work.doubt;
    sum->energy_j.mean += energy_j;
    sum->energy_j.doubt += energy_j * hypot(ratio.work.doubt, ratio.power.doubt);
}

static void fold_at(LivePhases *phases, LivePhase *phase, unsigned choice)
{
    add_fixed(&phases->fixed[choice], phase, choice);
    phase->unfolded[choice] = (LiveCost){0, 0};
}

static void fold(LivePhases *phases, LivePhase *phase)
{
    for (unsigned i = 0; i <= phases->baseline; i++)
        fold_at(phases, phase, i);
}

void live_phase_count(LivePhases *phases, LivePhase *phase, double work_s, double energy_j)
{
    unsigned deepest = live_phase_deepest(phases, phase);
    for (unsigned i = 0; i <= phases->baseline; i++) {
        phase->unfolded[i].work_s += work_s;
        phase->unfolded[i].energy_j += energy_j;
        if (phase->unfolded[i].work_s > FOLD_AFTER_S && i >= deepest &&
            live_phase_is_sure(phase, i))
            fold_at(phases, phase, i);
    }
}

LiveFixed live_phases_fixed(const LivePhases *phases, unsigned choice)
{
    LiveFixed sum = phases->fixed[choice];
    for (unsigned p = 0; p < LIVE_MOST_PHASES; p++)
        add_fixed(&sum, &phases->all[p], choice);
    return sum;
}

void live_phases_forget(LivePhases *phases)
{
    for (unsigned p = 0; p < LIVE_MOST_PHASES; p++)
        phases->all[p].exists = false;
}

void live_phases_discard(LivePhases *phases)
{
    for (unsigned p = 0; p < LIVE_MOST_PHASES; p++)
        fold(phases, &phases->all[p]);
    memset(phases->fixed, 0, (phases->baseline + 1) * sizeof *phases->fixed);
}

static SearchBelief believe(const LivePhases *phases, const LivePhase *phase, double roughness)
{
    SearchBelief belief = search_belief_make(&phases->prior, 1e-5, roughness);
    search_belief_observe(&belief, phases->baseline, (SearchObservation){0, 0},
                          (SearchObservation){0, 0});
    for (const LiveFinding *finding = phase->findings;
         finding < phase->findings + phase->finding_count; finding++)
        search_belief_observe(
            &belief, finding->choice,
            (SearchObservation){finding->ratio.work.mean, finding->ratio.work.doubt},
            (SearchObservation){finding->ratio.power.mean, finding->ratio.power.doubt});
    return belief;
}

static void fit(const LivePhases *phases, LivePhase *phase)
{
    enum { COUNT = G_N_ELEMENTS(ROUGHNESSES) };
    SearchBelief beliefs[COUNT];
    double weights[COUNT], greatest = -INFINITY, sum = 0;
    for (unsigned b = 0; b < COUNT; b++) {
        beliefs[b] = believe(phases, phase, ROUGHNESSES[b].roughness);
        greatest = fmax(greatest, beliefs[b].log_weight);
    }
    for (unsigned b = 0; b < COUNT; b++)
        sum += weights[b] = ROUGHNESSES[b].chance * exp(beliefs[b].log_weight - greatest);
    for (unsigned i = 0; i < phases->baseline; i++) {
        double work = 0, energy = 0, work_variance = 0, energy_variance = 0;
        for (unsigned b = 0; b < COUNT; b++) {
            work += weights[b] / sum * beliefs[b].mean[search_slowdown_of(i)];
            energy += weights[b] / sum * beliefs[b].mean[search_cost_of(i)];
            work_variance += weights[b] / sum * beliefs[b].variance[search_slowdown_of(i)];
            energy_variance += weights[b] / sum * beliefs[b].variance[search_cost_of(i)];
        }
        phase->curve[i] =
            (LiveLevel){{work, sqrt(fmax(work_variance, 0))},
                        {energy - work, sqrt(fmax(energy_variance - work_variance, 1e-8))}};
    }
    for (unsigned b = 0; b < COUNT; b++)
        search_belief_clear(&beliefs[b]);
}

void live_phases_doubt(LivePhases *phases, unsigned series, double factor)
{
    for (LivePhase *phase = phases->all; phase < phases->all + LIVE_MOST_PHASES; phase++) {
        if (phase->series != series && series_is_estimate(MAX(phase->series, series)))
            continue;
        for (unsigned i = 0; i < phase->finding_count; i++)
            phase->findings[i].ratio.work.doubt *= factor;
        if (phase->finding_count > 0)
            fit(phases, phase);
    }
}

void live_phases_unlearn_above(LivePhases *phases, double limit)
{
    for (LivePhase *phase = phases->all; phase < phases->all + LIVE_MOST_PHASES; phase++) {
        unsigned kept = 0;
        for (unsigned i = 0; i < phase->finding_count; i++)
            if (phases->settings[phase->findings[i].choice] <= limit)
                phase->findings[kept++] = phase->findings[i];
        phase->finding_count = kept;
        fit(phases, phase);
    }
}

static void widen_findings(const LivePhases *phases, LivePhase *phase, double work, double power)
{
    for (LiveFinding *finding = phase->findings; finding < phase->findings + phase->finding_count;
         finding++) {
        double depth = phases->depths[finding->choice];
        finding->ratio.work.doubt = hypot(finding->ratio.work.doubt, work * depth);
        finding->ratio.power.doubt = hypot(finding->ratio.power.doubt, power * depth);
    }
}

static void wander(const LivePhases *phases, LivePhase *phase, double now_s)
{
    double share = WANDER * sqrt((now_s - phase->fitted_s) / WANDER_S);
    widen_findings(phases, phase, share, share);
    phase->fitted_s = now_s;
}

void live_phase_age(LivePhases *phases, LivePhase *phase, double now_s)
{
    wander(phases, phase, now_s);
    fit(phases, phase);
}

/* Findings that are all in doubt for one reason must not back one another up, so one is kept. */
static void keep_first_guess(const LivePhases *phases, LivePhase *phase)
{
    for (unsigned i = 1; i < phase->finding_count; i++)
        if (phase->findings[i].ratio.work.doubt / phases->depths[phase->findings[i].choice] <
            phase->findings[0].ratio.work.doubt / phases->depths[phase->findings[0].choice])
            phase->findings[0] = phase->findings[i];
    phase->finding_count = MIN(phase->finding_count, 1);
    widen_findings(phases, phase, OTHER_WORK, OTHER_POWER);
}

void live_phase_doubt(const LivePhases *phases, LivePhase *phase)
{
    keep_first_guess(phases, phase);
    fit(phases, phase);
}

static LiveFigure pool(LiveFigure a, LiveFigure b)
{
    double share = a.doubt * a.doubt / (a.doubt * a.doubt + b.doubt * b.doubt);
    return (LiveFigure){a.mean + share * (b.mean - a.mean), sqrt(share) * b.doubt};
}

/* With no room left, the nearest finding is moved along the curve to this choice. */
static void add_finding(LivePhase *phase, unsigned choice, LiveLevel ratio)
{
    LiveFinding *nearest = NULL;
    for (LiveFinding *finding = phase->findings; finding < phase->findings + phase->finding_count;
         finding++)
        if (!nearest ||
            abs((int)finding->choice - (int)choice) < abs((int)nearest->choice - (int)choice))
            nearest = finding;
    if (!nearest || (nearest->choice != choice && phase->finding_count < LIVE_MOST_FINDINGS)) {
        phase->findings[phase->finding_count++] = (LiveFinding){choice, ratio, phase->fitted_s};
        return;
    }
    LiveLevel old = nearest->ratio;
    old.work.mean += phase->curve[choice].work.mean - phase->curve[nearest->choice].work.mean;
    old.power.mean += phase->curve[choice].power.mean - phase->curve[nearest->choice].power.mean;
    *nearest = (LiveFinding){
        choice, {pool(old.work, ratio.work), pool(old.power, ratio.power)}, phase->fitted_s};
}

/* A job's time is convex in the clock's period. Older findings that cannot be so beside what is now
 * known at `choice` are of a job that has since drifted, and are moved. */
static bool follow_drift(const LivePhases *phases, LivePhase *phase, unsigned choice)
{
    LiveFigure now = phase->curve[choice].work;
    double depth = phases->depths[choice];
    bool has_moved = false;
    for (LiveFinding *finding = phase->findings; finding < phase->findings + phase->finding_count;
         finding++) {
        double its_depth = phases->depths[finding->choice], *work = &finding->ratio.work.mean;
        double side = its_depth > depth ? 1 : -1;
        double in_line = log1p(fmax(expm1(now.mean - side * DRIFT_DEVIATIONS * now.doubt), 0) *
                               its_depth / (1 - its_depth) * (1 - depth) / depth);
        if (phase->fitted_s < finding->at_s + STALE_S ||
            side * (in_line - *work) <= finding->ratio.work.doubt)
            continue;
        *work = in_line;
        has_moved = true;
    }
    return has_moved;
}

void live_phase_learn(LivePhases *phases, LivePhase *phase, unsigned choice, LiveLevel ratio,
                      double now_s)
{
    wander(phases, phase, now_s);
    if (live_levels_differ(ratio, phase->curve[choice]) && live_phase_is_sure(phase, choice)) {
        /* Beyond the findings, it is the curve that was wrong and not the job that has changed. */
        if (choice >= live_phase_deepest(phases, phase))
            fold(phases, phase);
        keep_first_guess(phases, phase);
        phase->trusted_s = 0;
    }
    add_finding(phase, choice, ratio);
    phases->deepest = MIN(phases->deepest, choice);
    fit(phases, phase);
    if (follow_drift(phases, phase, choice))
        fit(phases, phase);
}

LivePhase *live_phases_add(LivePhases *phases, const LiveSight *baseline, const LivePhase *like,
                           double now_s)
{
    LivePhase *phase = phases->all, guess = like ? *like : (LivePhase){0};
    for (LivePhase *other = phases->all; other < phases->all + LIVE_MOST_PHASES; other++)
        if (phase->exists && (!other->exists || other->seen_s < phase->seen_s))
            phase = other;
    fold(phases, phase);
    *phase = (LivePhase){.exists = true,
                         .series = baseline->series,
                         .level = baseline->level,
                         .finding_count = guess.finding_count,
                         .curve = phase->curve,
                         .unfolded = phase->unfolded,
                         .fitted_s = now_s,
                         .seen_s = now_s};
    memcpy(phase->findings, guess.findings, sizeof phase->findings);
    keep_first_guess(phases, phase);
    fit(phases, phase);
    return phase;
}

static LiveFigure figure_sum(LiveFigure a, LiveFigure b)
{
    return (LiveFigure){a.mean + b.mean, hypot(a.doubt, b.doubt)};
}

LiveLevel live_phase_expects(const LivePhase *phase, unsigned choice)
{
    return (LiveLevel){figure_sum(phase->level.work, phase->curve[choice].work),
                       figure_sum(phase->level.power, phase->curve[choice].power)};
}

bool live_phase_is_sure(const LivePhase *phase, unsigned choice)
{
    return phase->curve[choice].work.doubt < SURE_DOUBT;
}

/* One sight alone tells nothing where the curve is not known. */
static bool looks_like(const LivePhase *phase, const LiveSight *sights, unsigned count)
{
    if (!phase->exists || (count == 1 && !live_phase_is_sure(phase, sights->choice)))
        return false;
    for (unsigned i = 0; i < count; i++)
        if (sights[i].series != phase->series ||
            live_levels_differ(sights[i].level, live_phase_expects(phase, sights[i].choice)))
            return false;
    return true;
}

LivePhase *live_phases_find(LivePhases *phases, LivePhase *likely, const LiveSight *sights,
                            unsigned count)
{
    if (likely && looks_like(likely, sights, count))
        return likely;
    LivePhase *latest = NULL;
    for (LivePhase *phase = phases->all; phase < phases->all + LIVE_MOST_PHASES; phase++)
        if (looks_like(phase, sights, count) && (!latest || phase->seen_s > latest->seen_s))
            latest = phase;
    return latest;
}

LivePhase *live_phases_deduce(LivePhases *phases, const LivePhase *left, const LiveSight *sight,
                              LiveLevel *ratio)
{
    LivePhase *only = NULL;
    for (LivePhase *phase = phases->all; phase < phases->all + LIVE_MOST_PHASES; phase++) {
        LiveLevel base = phase->level;
        base.work.mean *= -1;
        base.power.mean *= -1;
        LiveLevel its = {figure_sum(sight->level.work, base.work),
                         figure_sum(sight->level.power, base.power)};
        if (!phase->exists || phase == left || phase->series != sight->series ||
            phase->share < RECENT_SHARE || live_levels_differ(its, phase->curve[sight->choice]) ||
            !live_ratio_is_possible(its, phases->depths[sight->choice]))
            continue;
        if (only)
            return NULL;
        only = phase;
        *ratio = its;
    }
    return only;
}

void live_phases_visit(LivePhases *phases, LivePhase *phase, double seconds, double now_s)
{
    double kept = exp(-seconds / RECENT_S);
    phases->changes = kept * phases->changes + (phases->latest && phase != phases->latest);
    for (LivePhase *other = phases->all; other < phases->all + LIVE_MOST_PHASES; other++)
        other->share = (kept * phases->seconds * other->share + (other == phase ? seconds : 0)) /
                       (kept * phases->seconds + seconds);
    phases->seconds = kept * phases->seconds + seconds;
    phases->latest = phase;
    phase->seen_s = now_s;
    phase->trusted_s += seconds;
}

unsigned live_phase_deepest(const LivePhases *phases, const LivePhase *phase)
{
    unsigned deepest = phases->baseline;
    for (unsigned i = 0; i < phase->finding_count; i++)
        deepest = MIN(deepest, phase->findings[i].choice);
    return deepest;
}

LivePrice live_phase_price(const LivePhases *phases, const LivePhase *phase, unsigned choice)
{
    LiveLevel ratio = phase->curve[choice];
    double depth = phases->depths[choice];
    double work = exp(-ratio.work.mean), energy = exp(-ratio.work.mean - ratio.power.mean);
    return (LivePrice){.work = {(1 - work) / depth, work * ratio.work.doubt / depth},
                       .energy = {(1 - energy) / depth,
                                  energy * hypot(ratio.work.doubt, ratio.power.doubt) / depth},
                       .is_forecast = true};
}
