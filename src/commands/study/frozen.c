/* A meter that is coarse, slow or free of noise repeats itself when it is sound, so its own
 * readings do not show a freeze. What shows it is that it fails to follow the load from window to
 * window. */
#include "commands/study/inputs.h"
#include "commands/study/notes.h"

/* Shares of the earlier window's figure. */
static const double CLEAR_POWER_CHANGE = 0.05, CLEAR_RATE_CHANGE = 0.015, NOISE = 0.02, FAR = 0.2;

/* One meter in one window. */
typedef struct {
    const StudyWindow *window;
    MeterLevel level;
    double pause_s;  /* since the window before */
    bool has_rested; /* it was far lower in that pause than in either window */
    bool has_held;   /* it had the window's one reading all through that pause */
} Visit;

/* What the other meters and the GPUs say that its power should have changed by, as a share. */
static double others_change(const Visit *from, const Visit *to)
{
    double from_w = from->window->power_w[STUDY_RACKS] - from->level.mean_w;
    double to_w = to->window->power_w[STUDY_RACKS] - to->level.mean_w;
    bool are_there = MIN(from_w, to_w) > CLEAR_POWER_CHANGE * from->level.mean_w;
    return are_there ? to_w / from_w - 1 : NAN;
}

static double gpus_change(const Visit *from, const Visit *to)
{
    return (to->window->power_w[STUDY_GPUS] - from->window->power_w[STUDY_GPUS]) /
           from->window->power_w[STUDY_RACKS];
}

/* Whether it stayed where it was, though the load changed by more than its steps can hide. */
static bool has_stayed(const Visit *from, const Visit *to)
{
    bool is_last_reading = to->level.mean_w == from->level.last_w;
    double own = is_last_reading ? 0 : fabs(to->level.mean_w / from->level.mean_w - 1);
    double gpus = fabs(gpus_change(from, to)),
           change = max_known(gpus, fabs(others_change(from, to)));
    double rate = fabs(to->window->work_per_s / from->window->work_per_s - 1);
    if (!is_above(change, CLEAR_POWER_CHANGE))
        change = !known(gpus) && rate > CLEAR_RATE_CHANGE ? rate : 0;
    return from->window->limit != to->window->limit && own < MIN(NOISE, change / 4) &&
           change * to->level.mean_w > 2 * to->level.step_w;
}

/* Whether it stayed up in a pause about as long as the one before, in which it fell. */
static bool has_missed_rest(const Visit *from, const Visit *to)
{
    return to == from + 1 && from->has_rested && to->has_held &&
           to->pause_s >= (1 - FAR) * from->pause_s && from->window->limit != to->window->limit &&
           to->level.mean_w == from->level.last_w;
}

/* Whether it is far below what the load asks, as one that froze while the racks were idle is. */
static bool has_fallen(const Visit *from, const Visit *to)
{
    double own = to->level.mean_w / from->level.mean_w - 1;
    if (to->window->limit >= from->window->limit)
        return (to->level.flickers || to->level.is_as_at_start) && is_below(own, -FAR);
    /* Supplies and fans follow the GPUs, so the racks may fall by as large a share. */
    double gpus = to->window->power_w[STUDY_GPUS] / from->window->power_w[STUDY_GPUS] - 1;
    double change = max_known(gpus, others_change(from, to));
    return known(change) && to->level.flickers && is_below(own, MIN(change, 0) - FAR);
}

static void mark(const Study *study, guint meter, const Visit *sound, const Visit *frozen,
                 char **fault)
{
    if (*fault)
        return;
    *fault = g_strdup_printf(
        "%s: %s is frozen: it stays at %s W, and does not follow the load after %s; if that is "
        "really so, give --meter-steady",
        study->meter->name, (const char *)study->meter->added->pdata[meter],
        units_significant(frozen->level.mean_w).text,
        study_window_label(study->knob, sound->window->limit, sound->window->repeat).text);
}

static void check_meter(const Study *study, guint meter, const Visit *visits, char **faults)
{
    guint count = study->windows->len;
    for (guint sound = 0, first = 1, end; first < count; sound = end - 1, first = end) {
        /* The windows from `first` to `end` have one reading throughout. */
        bool is_frozen = false;
        for (end = first;
             end < count && visits[end].level.is_flat &&
             visits[end].level.mean_w == visits[first].level.mean_w && !visits[end].has_rested;
             end++)
            is_frozen |= has_stayed(&visits[sound], &visits[end]) ||
                         has_missed_rest(&visits[sound], &visits[end]) ||
                         has_fallen(&visits[sound], &visits[end]);
        for (guint i = first; is_frozen && i < end; i++)
            mark(study, meter, &visits[sound], &visits[i], &faults[i]);
        /* If the first of them is sound, it may have frozen there. */
        end = is_frozen ? end : first + 1;
    }
}

static Visit visit(const Study *study, guint meter, guint place)
{
    const StudyWindow *window = &g_array_index(study->windows, StudyWindow, place);
    double start_s = window->started_unix_s;
    Span span = {start_s, start_s + window->duration_s};
    Visit seen = {.window = window, .level = meter_log_level(study->meter, meter, span)};
    if (place == 0)
        return seen;
    Span pause = {window[-1].started_unix_s + window[-1].duration_s, start_s};
    MeterLevel between = meter_log_level(study->meter, meter, pause);
    seen.pause_s = pause.to_s - pause.from_s;
    double before_w =
        meter_log_level(study->meter, meter, (Span){window[-1].started_unix_s, pause.from_s})
            .mean_w;
    seen.has_rested = is_below(between.least_w, (1 - FAR) * MIN(before_w, seen.level.mean_w));
    seen.has_held = between.is_flat && between.mean_w == seen.level.mean_w;
    return seen;
}

/* Nothing tells a large load that is really steady from a meter that was frozen all along. */
static void note_steady(const Study *study, guint meter, const Visit *first)
{
    double own_w = first->level.mean_w;
    if (first->level.is_as_at_start &&
        own_w > METER_STEADY_SHARE * (first->window->power_w[STUDY_RACKS] - own_w))
        study_notes_add(study->notes,
                        "%s: %s stays at %s W whatever the jobs do, and is added as a steady load; "
                        "if it is frozen, the savings are wrong",
                        study->meter->name, (const char *)study->meter->added->pdata[meter],
                        units_significant(own_w).text);
}

char **study_find_frozen(const Study *study)
{
    const MeterLog *log = study->meter;
    guint count = study->windows->len;
    char **faults = g_new0(char *, count + 1);
    g_autofree Visit *visits = g_new(Visit, count + 1);
    bool any_follows = false;
    for (guint meter = 0; meter < log->added->len; meter++)
        any_follows |= meter_log_follows_load(log, meter);
    for (guint meter = 0; !log->counts_energy && meter < log->added->len; meter++) {
        for (guint i = 0; i < count; i++)
            visits[i] = visit(study, meter, i);
        /* Some meters feed only what does not depend on the jobs. */
        if (!any_follows || meter_log_follows_load(log, meter))
            check_meter(study, meter, visits, faults);
        else if (count > 1)
            note_steady(study, meter, visits);
    }
    return faults;
}
