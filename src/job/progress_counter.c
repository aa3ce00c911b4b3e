#include "job/progress_counter.h"

#include "base/units.h"

enum { MOST_COUNTERS = 512 };

/* A bar is drawn by the clock, so its moves differ by up to this factor. */
static const double STRIDES_APART = 3;

/* A count that is so many times further on than expected belongs to another counter. */
static const double LEAP = 10;

static const double WAIT_S = 0.005;

void counters_init(Counters *counters)
{
    *counters = (Counters){g_ptr_array_new_with_free_func(g_free), 0};
}

void counters_clear(Counters *counters)
{
    g_ptr_array_unref(counters->all);
}

void counters_skip(Counters *counters)
{
    for (guint i = 0; i < counters->all->len; i++)
        ((Counter *)counters->all->pdata[i])->may_leap = true;
}

bool sightings_are_alike(const Sighting *one, const Sighting *other)
{
    return one->format == other->format && one->worker == other->worker &&
           one->stage == other->stage && one->row == other->row &&
           one->is_increment == other->is_increment;
}

static bool could_show(const Counter *counter, const Sighting *sighting)
{
    double total = counter->last.total;
    return sightings_are_alike(&counter->last, sighting) &&
           (total == sighting->total || (!known(total) && !known(sighting->total)));
}

static double near(const Counter *counter)
{
    return STRIDES_APART * max_known(counter->stride, 1);
}

bool counter_is_at_end(const Counter *counter)
{
    return counter->last.total - counter->last.count <= near(counter) &&
           counter->last.count >= counter->last.total / 2;
}

static double rest_of_pass(const Counter *counter)
{
    return counter_is_at_end(counter) ? fmax(counter->last.total - counter->last.count, 0) : 0;
}

/* How far the sighting would move it, or unknown if it cannot be this counter's. */
static double gain_by(const Counter *counter, const Sighting *sighting)
{
    double gain = sighting->count - counter->last.count;
    bool is_worded_alike = sighting->wording == counter->first.wording;
    if (gain < 0 && is_worded_alike && counter_is_at_end(counter) && sighting->count >= 0 &&
        sighting->count <= fmin(near(counter), counter->last.count / 2))
        return rest_of_pass(counter) + sighting->count;
    if (gain <= 0)
        return NAN;
    if (!is_worded_alike)
        return gain <= near(counter) && (known(counter->stride) || gain == 1) ? gain : NAN;
    /* A bar's first steps are often far slower than the rest. */
    if (counter->waits < LEAP && (format_is_bar(sighting->format) || !known(counter->stride)))
        return gain;
    double moves_due = max_known((sighting->at_s - counter->moved_s) / counter->gap_s, 1);
    return counter->may_leap || gain <= LEAP * counter->stride * moves_due ? gain : NAN;
}

/* Less is better. */
static double misfit(const Counter *counter, const Sighting *sighting, double gain)
{
    double misfit = known(counter->stride) ? fabs(gain - counter->stride) : gain;
    misfit += counter->series == COUNTER_NO_SERIES ? 1e-6 : 0;
    return misfit + (sighting->wording == counter->first.wording ? 0 : 1e6);
}

static void make_room(Counters *counters)
{
    Counter *least = NULL;
    for (guint i = 0; i < counters->all->len; i++) {
        Counter *counter = counters->all->pdata[i];
        int more_use = least ? (counter->moves > 0) - (least->moves > 0) : -1;
        if (more_use < 0 || (more_use == 0 && counter->moved_at < least->moved_at))
            least = counter;
    }
    g_ptr_array_remove(counters->all, least);
}

static Counter *add_counter(Counters *counters, const Sighting *sighting)
{
    if (counters->all->len == MOST_COUNTERS)
        make_room(counters);
    Counter *counter = g_new(Counter, 1);
    *counter = (Counter){.first = *sighting,
                         .last = *sighting,
                         .done = sighting->is_increment ? 0 : fmax(sighting->count, 0),
                         .stride = NAN,
                         .gap_s = NAN,
                         .moved_s = sighting->at_s,
                         .began_s = sighting->at_s,
                         .born_at = counters->sightings,
                         .moved_at = counters->sightings,
                         .series = COUNTER_NO_SERIES,
                         .twin_total = NAN,
                         .epochs_left = NAN};
    g_ptr_array_add(counters->all, counter);
    return counter;
}

static double blend(double usual, double latest)
{
    return known(usual) ? usual + (latest - usual) / 4 : latest;
}

static Counter *move(Counters *counters, Counter *counter, const Sighting *sighting, double gain)
{
    bool restarts = !sighting->is_increment && sighting->count < counter->last.count;
    double gap_s = sighting->at_s - counter->moved_s;
    counter->last = *sighting;
    counter->before_s = counter->moved_s;
    counter->moved_s = sighting->at_s;
    counter->moved_at = counters->sightings;
    counter->may_leap = false;
    if (restarts) {
        counter->has_restarted = true;
        counter->began_s = sighting->at_s;
        counter->epochs_left = NAN;
    }
    /* A bar is drawn empty before its first step, which says nothing of when the last one ended. */
    if (gain == 0 || (restarts && sighting->count == 0 && format_is_bar(sighting->format))) {
        counter->owed += gain;
        return NULL;
    }
    bool is_even = gain <= 1.5 * counter->gain && counter->gain <= 1.5 * gain;
    counter->even_moves = is_even ? counter->even_moves + 1 : 0;
    counter->stride = blend(counter->stride, gain);
    counter->gain = gain + counter->owed;
    counter->owed = 0;
    counter->done += counter->gain;
    counter->moves++;
    if (gap_s > 0)
        counter->gap_s = blend(counter->gap_s, gap_s);
    counter->waits += gap_s > WAIT_S;
    return counter;
}

Counter *counters_add(Counters *counters, const Sighting *sighting)
{
    counters->sightings++;
    Counter *best = NULL;
    double best_gain = 0, least_misfit = INFINITY;
    bool is_retold = false;
    for (guint i = 0; i < counters->all->len; i++) {
        Counter *counter = counters->all->pdata[i];
        if (!could_show(counter, sighting))
            continue;
        if (sighting->is_increment)
            return move(counters, counter, sighting, sighting->count);
        bool is_level = sighting->count == counter->last.count;
        if (is_level && format_repeats(sighting->format) && counter->moves > 0 &&
            (sighting->wording == counter->last.wording || !counter_is_at_end(counter)))
            return NULL;
        /* The very same line again is another worker's. */
        is_retold |= is_level && (format_repeats(sighting->format) ==
                                  (sighting->wording == counter->last.wording));
        double gain = gain_by(counter, sighting);
        if (!known(gain) || misfit(counter, sighting, gain) >= least_misfit)
            continue;
        least_misfit = misfit(counter, sighting, gain);
        best = counter;
        best_gain = gain;
    }
    if (best)
        return move(counters, best, sighting, best_gain);
    if (is_retold)
        return NULL;
    Counter *counter = add_counter(counters, sighting);
    return sighting->is_increment ? move(counters, counter, sighting, sighting->count) : NULL;
}

void counters_join(Counters *counters, Counter *counter, Counter *earlier)
{
    /* One that resumes from a checkpoint has not done the steps before it again. */
    double first = fmax(counter->first.count, 0);
    double unseen = first <= near(counter) ? first : counter->stride;
    if (first == 0 && !format_is_bar(counter->last.format) && !counter_is_at_end(earlier))
        unseen = counter->stride;
    counter->gain = counter->done - first + unseen + rest_of_pass(earlier);
    counter->done = earlier->done + counter->gain;
    counter->series = earlier->series;
    counter->ahead = earlier->ahead;
    counter->has_restarted = earlier->has_restarted || counter->first.count < earlier->last.count;
    g_ptr_array_remove(counters->all, earlier);
}
