#include "logs/log_turns.h"

#include "base/units.h"
#include "optimize/stats.h"

/* A tool takes less than this to go from one GPU to the next. */
static const double WITHIN_ROUND_S = 0.4;

/* One GPU that is polled faster than this may stall regularly, and so give bursts too. */
static const double SHORTEST_SURE_PAUSE_S = 0.09;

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

/* The longest period that any reading has for that many rounds; 1 if there is none. */
static guint find_period(const TurnEvidence *evidence, size_t least_rounds)
{
    for (size_t period = MIN(PREVIEW_ROUND_LIMIT, evidence->rows / least_rounds); period > 1;
         period--)
        for (size_t i = 0; i < evidence->readings; i++)
            if (has_period(evidence->value[i], evidence->rows, period))
                return (guint)period;
    return 1;
}

typedef struct {
    guint size, first_size; /* `size` is 1 unless nearly all bursts have the same */
    size_t count;
    double pause_s, within_s; /* the usual step between bursts, and the mean step within them */
} Bursts;

static double least_pause_s(const Bursts *bursts)
{
    return 0.45 * bursts->pause_s;
}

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

static Bursts find_bursts(const TurnEvidence *evidence)
{
    Bursts bursts = {.size = 1, .pause_s = find_pause_s(evidence)};
    size_t with_size[PREVIEW_ROW_LIMIT + 1] = {0};
    guint size = 0, usual = 1;
    for (size_t row = 1; row <= evidence->rows; row++) {
        size++;
        double step_s =
            row < evidence->rows ? evidence->time_s[row] - evidence->time_s[row - 1] : INFINITY;
        if (!is_above(fabs(step_s), least_pause_s(&bursts))) {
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

static void count_gpus(const TurnEvidence *evidence, const Bursts *bursts, LogTurns *turns)
{
    /* Rounded times come in bursts too, one unit of their last digit apart. */
    bool may_be_rounded = bursts->pause_s < 1.5 * evidence->resolution_s && bursts->within_s == 0 &&
                          3 * bursts->count <= 2 * evidence->rows;
    bool has_sure_pauses = !may_be_rounded && bursts->pause_s >= SHORTEST_SURE_PAUSE_S;
    guint hinted = find_period(evidence, 3);
    double mean_step_s =
        (evidence->time_s[evidence->rows - 1] - evidence->time_s[0]) / (double)(evidence->rows - 1);
    if (evidence->block_rows == 1)
        return;
    if (blocks_are_rounds(evidence))
        turns->count = (guint)evidence->block_rows;
    else if (bursts->size > 1 && (has_sure_pauses || hinted == bursts->size))
        turns->count = bursts->size;
    else if (may_be_rounded || !known(bursts->pause_s))
        turns->count = find_period(evidence, 5);
    else if (bursts->size > 1)
        turns->doubted = bursts->size;
    else if (mean_step_s < WITHIN_ROUND_S && hinted > 1)
        turns->doubted = hinted;
}

LogTurns log_turns_find(const TurnEvidence *evidence, guint stated_count)
{
    LogTurns turns = {.count = MAX(1, stated_count), .pause_s = NAN, .last_s = NAN};
    if (evidence->rows < 2)
        return turns;
    Bursts bursts = find_bursts(evidence);
    if (stated_count == 0)
        count_gpus(evidence, &bursts, &turns);
    if (turns.count > 1 && turns.count == bursts.size) {
        turns.pause_s = least_pause_s(&bursts);
        turns.next = turns.count - MIN(bursts.first_size, turns.count);
    }
    return turns;
}
