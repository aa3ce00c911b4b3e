#include "commands/top/replay_index.h"

#include "commands/top/tempfile.h"
#include "logs/log_set.h"
#include "logs/spacing.h"
#include "logs/timeline.h"

typedef struct {
    double first_s;
    guint64 offset;
} Bookmark;

typedef struct Pages {
    GArray *bookmarks;
    guint64 frames;
    guint open; /* the number of the page that is in `page` */
    Frame page[REEL_PAGE];

    /* While the log is read. */
    double shift_s, last_step_s, joined_s;
    guint64 joined_steps;
    GString *listing; /* its last list of processes, which is stored once however often it comes */
    Clip listed;
} Pages;

struct Reel {
    Spool spool;
    LogRoster *roster;
    GPtrArray *strips; /* by LogGpu.number until the log is read */
    GArray *hosts;

    /* While the log is read: the clips of the rows that the timeline still holds. */
    const SummaryQuery *query;
    GArray *clips;
    guint clips_taken;
};

static void strip_free(void *data)
{
    Strip *strip = data;
    g_array_unref(strip->pages->bookmarks);
    g_string_free(strip->pages->listing, TRUE);
    g_free(strip->pages);
    g_free(strip);
}

static Strip *find_strip(Reel *reel, const LogGpu *gpu)
{
    if (gpu->number == reel->strips->len) {
        Strip *strip = g_new(Strip, 1);
        *strip = (Strip){.gpu = gpu, .pages = g_new0(Pages, 1)};
        for (int i = 0; i < LOG_READING_COUNT; i++)
            strip->peak[i] = NAN;
        strip->pages->bookmarks = g_array_new(FALSE, FALSE, sizeof(Bookmark));
        strip->pages->listing = g_string_new("");
        g_ptr_array_add(reel->strips, strip);
    }
    return reel->strips->pdata[gpu->number];
}

static void write_page(Reel *reel, Pages *pages)
{
    Bookmark bookmark = {pages->page[0].at_s,
                         spool_add(&reel->spool, pages->page, sizeof pages->page)};
    pages->open = pages->bookmarks->len;
    g_array_append_val(pages->bookmarks, bookmark);
}

static Frame *last_frame(Pages *pages)
{
    return pages->frames ? &pages->page[(pages->frames - 1) % REEL_PAGE] : NULL;
}

/* Rows without times come a second apart, and a log that overlaps the one before it follows it. */
static void join(Pages *pages, Frame *last, Frame *frame, const Step *step)
{
    const double pause_s = 5;
    double step_s = known(frame->at_s) ? frame->at_s - last->at_s : 1;
    if (step_s < 0) {
        pages->shift_s += pause_s - step_s;
        step_s = pause_s;
    }
    frame->at_s = last->at_s + step_s;
    bool joined = step->kind == STEP_JOINED;
    /* The timeline joins ticks that a GPU missed if its counter ran on. Nothing else is known. */
    bool missed = pages->last_step_s > 0 && !spacing_allows(pages->last_step_s, step_s, true);
    if (joined && !missed) {
        last->until_s = frame->at_s;
        pages->joined_s += step_s;
        pages->joined_steps++;
    }
    pages->last_step_s = joined ? step_s : 0;
    frame->energy_partial = last->energy_partial || step->kind == STEP_GAP ||
                            step->kind == STEP_BACKWARD ||
                            (step->seconds > 0 && !known(step->energy_j));
    frame->energy_j =
        known(step->energy_j) ? fmax(last->energy_j, 0) + step->energy_j : last->energy_j;
}

static Clip take_clip(Reel *reel)
{
    const guint batch = 4096;
    Clip clip = g_array_index(reel->clips, Clip, reel->clips_taken++);
    if (reel->clips_taken == batch) {
        g_array_remove_range(reel->clips, 0, batch);
        reel->clips_taken = 0;
    }
    return clip;
}

static void take_step(const Step *step, void *data)
{
    Reel *reel = data;
    const LogSample *sample = step->sample;
    Clip clip = take_clip(reel);
    if (!summary_query_selects(reel->query, &sample->time))
        return;
    Strip *strip = find_strip(reel, step->gpu);
    Pages *pages = strip->pages;
    Frame frame = {
        .at_s = step->end_s + pages->shift_s,
        .until_s = NAN,
        .wall_s = sample->time.wall_s,
        .energy_j = step->method == METHOD_INTERVAL ? step->energy_j : NAN,
        .processes = clip,
        .throttle = sample->throttle,
        .has_date = sample->time.has_date,
    };
    for (int i = 0; i < LOG_READING_COUNT; i++) {
        frame.value[i] = (float)sample->value[i];
        strip->peak[i] = fmax(strip->peak[i], sample->value[i]);
    }
    Frame *last = last_frame(pages);
    if (last)
        join(pages, last, &frame, step);
    else if (!known(frame.at_s))
        frame.at_s = 0;
    if (last && pages->frames % REEL_PAGE == 0)
        write_page(reel, pages);
    pages->page[pages->frames++ % REEL_PAGE] = frame;
}

static bool read_rows(Reel *reel, LogSet *logs, GError **error)
{
    g_autoptr(Timeline) timeline = timeline_new(reel->query->interval_s, take_step, reel);
    GError *failure = NULL;
    for (const LogRow *row; !reel->spool.failure && (row = log_set_next(logs, &failure));) {
        const char *name = log_set_report(logs)->names->pdata[row->sample.origin.file];
        if (reel->query->hints.dates_matter && !row->sample.time.has_date)
            return error_fail(error, "%s has no dates, which --since and --until need", name);
        const LogGpu *gpu = log_roster_find(reel->roster, row);
        if (!gpu)
            return error_fail(error, "%s: there are more GPUs than the limit of %d", name,
                              LOG_GPU_LIMIT);
        Pages *pages = find_strip(reel, gpu)->pages;
        Slice text = row->processes;
        if (!slice_equal(text, slice_of_string(pages->listing))) {
            g_string_append_len(g_string_truncate(pages->listing, 0), text.at, (gssize)text.length);
            pages->listed = (Clip){spool_add(&reel->spool, text.at, text.length), text.length};
        }
        g_array_append_val(reel->clips, pages->listed);
        timeline_add(timeline, gpu, &row->sample);
    }
    if (failure) {
        g_propagate_error(error, failure);
        return false;
    }
    timeline_finish(timeline);
    return true;
}

static int compare_strips(const void *left, const void *right)
{
    return log_gpu_compare((*(Strip *const *)left)->gpu, (*(Strip *const *)right)->gpu);
}

static void gather_hosts(Reel *reel)
{
    g_ptr_array_sort(reel->strips, compare_strips);
    ReelHost *host = NULL;
    for (guint i = 0; i < reel->strips->len; i++) {
        Strip *strip = reel->strips->pdata[i];
        Pages *pages = strip->pages;
        if (pages->frames == 0)
            continue;
        write_page(reel, pages);
        if (!host ||
            ((Strip *)host->strips->pdata[0])->gpu->host_number != strip->gpu->host_number) {
            ReelHost next = {g_ptr_array_new(), NAN, NAN, NAN};
            g_array_append_val(reel->hosts, next);
            host = &g_array_index(reel->hosts, ReelHost, reel->hosts->len - 1);
        }
        g_ptr_array_add(host->strips, strip);
        host->start_s = fmin(host->start_s, g_array_index(pages->bookmarks, Bookmark, 0).first_s);
        host->end_s = fmax(host->end_s, last_frame(pages)->at_s);
        if (pages->joined_s > 0)
            host->step_s = fmin(host->step_s, pages->joined_s / (double)pages->joined_steps);
    }
    for (guint i = 0; i < reel->hosts->len; i++) {
        host = &g_array_index(reel->hosts, ReelHost, i);
        host->step_s = known(host->step_s) ? host->step_s : 1;
    }
}

Reel *reel_read(char *const *paths, const SummaryQuery *query, Notify notify, GError **error)
{
    g_autoptr(Reel) reel = g_new0(Reel, 1);
    reel->roster = log_roster_new();
    reel->strips = g_ptr_array_new_with_free_func(strip_free);
    reel->hosts = g_array_new(FALSE, FALSE, sizeof(ReelHost));
    reel->clips = g_array_new(FALSE, FALSE, sizeof(Clip));
    reel->query = query;
    spool_open(&reel->spool);
    g_autoptr(LogSet) logs = log_set_open(paths, &query->hints, error);
    if (!logs || !read_rows(reel, logs, error))
        return NULL;
    gather_hosts(reel);
    if (!reel_check(reel, error))
        return NULL;
    if (reel->hosts->len == 0) {
        error_set(error, ERROR_FAILED, "no sample lies within --since and --until");
        return NULL;
    }
    const LogSetReport *report = log_set_report(logs);
    if (report->bad_rows > 0)
        notify("bad rows skipped: %" G_GUINT64_FORMAT "; the first is %s:%" G_GUINT64_FORMAT ": %s",
               report->bad_rows, report->first_bad_name, report->first_bad_line,
               report->first_bad_cause);
    return g_steal_pointer(&reel);
}

void reel_free(Reel *reel)
{
    for (guint i = 0; i < reel->hosts->len; i++)
        g_ptr_array_unref(g_array_index(reel->hosts, ReelHost, i).strips);
    g_array_unref(reel->hosts);
    g_array_unref(reel->clips);
    g_ptr_array_unref(reel->strips);
    log_roster_free(reel->roster);
    spool_close(&reel->spool);
    g_free(reel);
}

const GArray *reel_hosts(const Reel *reel)
{
    return reel->hosts;
}

static const Frame *frame_at(Reel *reel, Pages *pages, guint64 number)
{
    guint page = (guint)(number / REEL_PAGE);
    if (page != pages->open)
        spool_read(&reel->spool, g_array_index(pages->bookmarks, Bookmark, page).offset,
                   pages->page, sizeof pages->page);
    pages->open = page;
    return &pages->page[number % REEL_PAGE];
}

/* How many frames come at or before `at_s`. */
static guint64 count_until(Reel *reel, Pages *pages, double at_s)
{
    guint64 low = 0, high = pages->bookmarks->len;
    while (low < high) {
        guint64 middle = (low + high) / 2;
        if (g_array_index(pages->bookmarks, Bookmark, middle).first_s <= at_s)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == 0)
        return 0;
    high = MIN(low * REEL_PAGE, pages->frames);
    for (low = (low - 1) * REEL_PAGE; low < high;) {
        guint64 middle = (low + high) / 2;
        if (frame_at(reel, pages, middle)->at_s <= at_s)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const Frame *reel_frame(Reel *reel, const Strip *strip, double at_s)
{
    guint64 count = count_until(reel, strip->pages, at_s);
    return count ? frame_at(reel, strip->pages, count - 1) : NULL;
}

double reel_next_s(Reel *reel, const Strip *strip, double at_s)
{
    guint64 count = count_until(reel, strip->pages, at_s);
    return count < strip->pages->frames ? frame_at(reel, strip->pages, count)->at_s : INFINITY;
}

char *reel_text(Reel *reel, Clip clip)
{
    char *text = g_malloc0(clip.length + 1);
    spool_read(&reel->spool, clip.offset, text, clip.length);
    return text;
}

bool reel_check(const Reel *reel, GError **error)
{
    return spool_check(&reel->spool, error);
}
