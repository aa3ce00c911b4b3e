#include "logs/log_turns.h"

#include "base/units.h"
#include "optimize/stats.h"

/* A tool takes less than this to go from one GPU to the next. */
static const double WITHIN_ROUND_S = 0.4;

/* One GPU gives bursts too: if it is polled faster than this and stalls regularly, or if it is
 * polled more slowly in short recordings. */
static const double USUAL_FASTEST_POLL_S = 0.09;

/* A script that starts a tool for each GPU may take this long. */
static const double WITHIN_SLOW_ROUND_S = 2;

enum { HINT_ROUNDS = 3, SURE_ROUNDS = 5 };

/* Sets of readings, with a bit for each. */
static const guint ALL_READINGS = G_MAXUINT, SLOW_READINGS = 1U << LOG_MEM_USED | 1U << LOG_TEMP;

static double distance_at_lag(const double *value, size_t from, size_t rows, size_t lag)
{
    double sum = 0;
    for (size_t row = from; row < rows; row++) {
        double distance = fabs(value[row] - value[row - lag]);
        sum += known(distance) ? distance : 0;
    }
    return sum;
}

/* Whether each value is far nearer to the one `period` rows before than to those between. */
static bool has_period(const double *value, size_t rows, size_t period)
{
    const double margin = 8;
    double own = distance_at_lag(value, period, rows, period);
    for (size_t lag = 1; lag < period; lag++)
        if (margin * own >= distance_at_lag(value, period, rows, lag))
            return false;
    return true;
}

/* The longest period that any of these readings has for that many rounds; 1 if there is none. */
static guint find_period(const TurnEvidence *evidence, guint readings, size_t least_rounds)
{
    for (size_t period = MIN(PREVIEW_ROUND_LIMIT, evidence->rows / least_rounds); period > 1;
         period--)
        for (int i = 0; i < FIELD_COUNTER; i++)
            if (readings & evidence->readings & 1U << i &&
                has_period(evidence->value[i], evidence->rows, period))
                return (guint)period;
    return 1;
}

/* A load may have a period too, and a made-up log repeats itself exactly. But the memory and the
 * temperature of one real GPU do not go round in a few rows. */
static bool period_is_of_gpus(const TurnEvidence *evidence, guint period)
{
    double noise = 0;
    for (int i = 0; i < FIELD_COUNTER; i++)
        noise += distance_at_lag(evidence->value[i], period, evidence->rows, period);
    return noise > 0 && find_period(evidence, SLOW_READINGS, SURE_ROUNDS) == period;
}

/* GPUs that differ in their load differ in temperature too. */
static bool period_is_of_load(const TurnEvidence *evidence)
{
    size_t rows = evidence->rows;
    return evidence->readings & 1U << LOG_TEMP && known(evidence->value[LOG_TEMP][0]) &&
           find_period(evidence, SLOW_READINGS, HINT_ROUNDS) == 1 &&
           distance_at_lag(evidence->value[LOG_TEMP], 1, rows, 1) < (double)rows;
}

typedef struct {
    guint size, first_size; /* `size` is 1 unless nearly all bursts have the same, and are brief */
    guint possible_size;    /* the same, for bursts that are slower or larger */
    double least_pause_s;
    size_t count;
    double pause_s, within_s; /* the usual step between bursts, and the mean step within them */
} Bursts;

/* A step that is a pause even if only one step in PREVIEW_ROUND_LIMIT is. */
static double find_pause_s(const TurnEvidence *evidence)
{
    double steps_s[PREVIEW_ROW_LIMIT];
    size_t count = 0;
    for (size_t row = 1; row < evidence->rows; row++) {
        steps_s[count] = evidence->time_s[row] - evidence->time_s[row - 1];
        count += known(steps_s[count]);
    }
    stats_sort(steps_s, count);
    return count > 0 ? steps_s[count - 1 - count / (2 * PREVIEW_ROUND_LIMIT)] : NAN;
}

/* A step of more than `share` of the usual pause ends a burst. */
static Bursts find_bursts(const TurnEvidence *evidence, double share)
{
    Bursts bursts = {.size = 1, .pause_s = find_pause_s(evidence)};
    bursts.least_pause_s = share * bursts.pause_s;
    size_t with_size[PREVIEW_ROW_LIMIT + 1] = {0};
    guint size = 0, usual = 1;
    for (size_t row = 1; row <= evidence->rows; row++) {
        size++;
        double step_s =
            row < evidence->rows ? evidence->time_s[row] - evidence->time_s[row - 1] : INFINITY;
        if (!is_above(fabs(step_s), bursts.least_pause_s)) {
            bursts.within_s += known(step_s) ? fabs(step_s) : 0;
            continue;
        }
        bursts.first_size = bursts.first_size ?: size;
        bursts.count++;
        with_size[size]++;
        usual = with_size[size] > with_size[usual] ||
                        (with_size[size] == with_size[usual] && size > usual)
                    ? size
                    : usual;
        size = 0;
    }
    bursts.within_s /= (double)MAX(1, evidence->rows - bursts.count);
    /* The first and the last may be cut. */
    bool is_regular = with_size[usual] >= 2 && 5 * (with_size[usual] + 2) > 4 * bursts.count &&
                      2 * with_size[usual] >= bursts.count;
    bool is_brief = bursts.within_s <= (with_size[usual] > 2 ? WITHIN_ROUND_S : 0.05);
    bursts.size = is_regular && is_brief && usual <= PREVIEW_ROUND_LIMIT ? usual : 1;
    bool is_possible = is_regular && with_size[usual] > SURE_ROUNDS && bursts.within_s > 0 &&
                       bursts.within_s <= WITHIN_SLOW_ROUND_S && usual <= PREVIEW_ROUND_LIMIT;
    bursts.possible_size = is_possible ? usual : 1;
    return bursts;
}

/* Whether the rows between two headers are one round, and not a recording of one GPU. */
static bool blocks_are_rounds(const TurnEvidence *evidence)
{
    size_t rows = evidence->block_rows;
    if (rows < 2 || rows > PREVIEW_ROUND_LIMIT)
        return false;
    double span_s = evidence->time_s[rows - 1] - evidence->time_s[0];
    return !is_above(span_s, 0.05 * (double)rows) && !is_above(evidence->resolution_s, 1);
}

static void go_by_period(const TurnEvidence *evidence, LogTurns *turns)
{
    guint period = find_period(evidence, ALL_READINGS, SURE_ROUNDS);
    if (period > 1 && period_is_of_gpus(evidence, period))
        turns->count = period;
    else if (period > 1 && !period_is_of_load(evidence))
        turns->doubted = period;
}

/* A tool that is asked to poll faster than it can leaves no pause between rounds. */
static bool may_be_unbroken_rounds(const TurnEvidence *evidence, guint period)
{
    double mean_step_s =
        (evidence->time_s[evidence->rows - 1] - evidence->time_s[0]) / (double)(evidence->rows - 1);
    if (mean_step_s < USUAL_FASTEST_POLL_S)
        return !period_is_of_load(evidence);
    return mean_step_s < WITHIN_ROUND_S && period_is_of_gpus(evidence, period);
}

/* The rows of a round that takes up much of the time until the next; 0 if there are none. */
static guint count_in_slow_rounds(const TurnEvidence *evidence, const Bursts *bursts)
{
    guint size = bursts->possible_size;
    /* Rounding alone makes every few steps longer by one unit. */
    if (size == 1 && bursts->pause_s > 10 * evidence->resolution_s)
        size = find_bursts(evidence, 0.7).possible_size;
    return size > 1 && bursts->pause_s > 3 * evidence->resolution_s ? size : 0;
}

static void count_gpus(const TurnEvidence *evidence, const Bursts *bursts, LogTurns *turns)
{
    /* Rounded times come in bursts too, one unit of their last digit apart. */
    bool may_be_rounded = bursts->pause_s < 1.5 * evidence->resolution_s && bursts->within_s == 0 &&
                          3 * bursts->count <= 2 * evidence->rows;
    bool has_sure_pauses = !may_be_rounded && bursts->pause_s >= USUAL_FASTEST_POLL_S &&
                           bursts->within_s < USUAL_FASTEST_POLL_S;
    guint hinted = find_period(evidence, ALL_READINGS, HINT_ROUNDS);
    if (evidence->block_rows == 1)
        return;
    if (blocks_are_rounds(evidence))
        turns->count = (guint)evidence->block_rows;
    else if (bursts->size > 1 && (has_sure_pauses || hinted == bursts->size))
        turns->count = bursts->size;
    else if (may_be_rounded || !known(bursts->pause_s))
        go_by_period(evidence, turns);
    else if (bursts->size > 1)
        turns->doubted = bursts->size;
    else if (hinted > 1 && may_be_unbroken_rounds(evidence, hinted))
        turns->doubted = hinted;
    else
        turns->doubted = count_in_slow_rounds(evidence, bursts);
}

LogTurns log_turns_find(const TurnEvidence *evidence, guint stated_count)
{
    LogTurns turns = {.count = MAX(1, stated_count), .pause_s = NAN, .last_s = NAN};
    if (evidence->rows < 2)
        return turns;
    Bursts bursts = find_bursts(evidence, 0.45);
    if (stated_count == 0)
        count_gpus(evidence, &bursts, &turns);
    if (turns.count > 1 && turns.count == bursts.size) {
        turns.pause_s = bursts.least_pause_s;
        turns.next = turns.count - MIN(bursts.first_size, turns.count);
    }
    return turns;
}
