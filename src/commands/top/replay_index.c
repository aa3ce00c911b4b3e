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
    Frame page[FRAMES_PER_PAGE];

    /* While the log is read. */
    double shift_s, last_step_s, joined_s;
    guint64 joined_steps;
    GString *listing; /* its last list of processes, which is stored once however often it comes */
    TextRange listed;
} Pages;

struct ReplayIndex {
    Tempfile tempfile;
    LogGpuSet *gpu_set;
    GPtrArray *gpus; /* by LogGpu.number until the log is read */
    GArray *hosts;

    /* While the log is read: the process lists of the rows that the timeline still holds. */
    const LogQuery *query;
    GArray *pending;
    guint pending_taken;
};

static void replay_gpu_free(void *data)
{
    ReplayGpu *played = data;
    g_array_unref(played->pages->bookmarks);
    g_string_free(played->pages->listing, TRUE);
    g_free(played->pages);
    g_free(played);
}

static ReplayGpu *find_gpu(ReplayIndex *index, const LogGpu *gpu)
{
    if (gpu->number == index->gpus->len) {
        ReplayGpu *played = g_new(ReplayGpu, 1);
        *played = (ReplayGpu){.gpu = gpu, .pages = g_new0(Pages, 1)};
        for (int i = 0; i < LOG_READING_COUNT; i++)
            played->peak[i] = NAN;
        played->pages->bookmarks = g_array_new(FALSE, FALSE, sizeof(Bookmark));
        played->pages->listing = g_string_new("");
        g_ptr_array_add(index->gpus, played);
    }
    return index->gpus->pdata[gpu->number];
}

static void write_page(ReplayIndex *index, Pages *pages)
{
    Bookmark bookmark = {pages->page[0].at_s,
                         tempfile_add(&index->tempfile, pages->page, sizeof pages->page)};
    pages->open = pages->bookmarks->len;
    g_array_append_val(pages->bookmarks, bookmark);
}

static Frame *last_frame(Pages *pages)
{
    return pages->frames ? &pages->page[(pages->frames - 1) % FRAMES_PER_PAGE] : NULL;
}

/* Rows without times come a second apart, and a log that overlaps the one before it follows it. */
static void join(Pages *pages, Frame *last, Frame *frame, const TimelineStep *step)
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

static TextRange take_pending(ReplayIndex *index)
{
    const guint batch = 4096;
    TextRange range = g_array_index(index->pending, TextRange, index->pending_taken++);
    if (index->pending_taken == batch) {
        g_array_remove_range(index->pending, 0, batch);
        index->pending_taken = 0;
    }
    return range;
}

static void take_step(const TimelineStep *step, void *data)
{
    ReplayIndex *index = data;
    const LogSample *sample = step->sample;
    TextRange range = take_pending(index);
    if (!log_query_selects(index->query, &sample->time))
        return;
    ReplayGpu *played = find_gpu(index, step->gpu);
    Pages *pages = played->pages;
    Frame frame = {
        .at_s = step->end_s + pages->shift_s,
        .until_s = NAN,
        .wall_s = sample->time.wall_s,
        .energy_j = step->method == METHOD_INTERVAL ? step->energy_j : NAN,
        .processes = range,
        .throttle = sample->throttle,
        .has_date = sample->time.has_date,
    };
    for (int i = 0; i < LOG_READING_COUNT; i++) {
        frame.value[i] = (float)sample->value[i];
        played->peak[i] = fmax(played->peak[i], sample->value[i]);
    }
    Frame *last = last_frame(pages);
    if (last)
        join(pages, last, &frame, step);
    else if (!known(frame.at_s))
        frame.at_s = 0;
    if (last && pages->frames % FRAMES_PER_PAGE == 0)
        write_page(index, pages);
    pages->page[pages->frames++ % FRAMES_PER_PAGE] = frame;
}

static bool read_rows(ReplayIndex *index, LogSet *logs, GError **error)
{
    g_autoptr(Timeline) timeline = timeline_new(index->query->interval_s, take_step, index);
    GError *failure = NULL;
    for (const LogRow *row; !index->tempfile.failure && (row = log_set_next(logs, &failure));) {
        const char *name = log_set_report(logs)->names->pdata[row->sample.origin.file];
        if (index->query->hints.dates_matter && !row->sample.time.has_date)
            return error_fail(error, "%s has no dates, which --since and --until need", name);
        const LogGpu *gpu = log_gpu_set_find(index->gpu_set, row);
        if (!gpu)
            return error_fail(error, "%s: there are more GPUs than the limit of %d", name,
                              LOG_GPU_LIMIT);
        Pages *pages = find_gpu(index, gpu)->pages;
        Slice text = row->processes;
        if (!slice_equal(text, slice_of_string(pages->listing))) {
            g_string_append_len(g_string_truncate(pages->listing, 0), text.at, (gssize)text.length);
            pages->listed =
                (TextRange){tempfile_add(&index->tempfile, text.at, text.length), text.length};
        }
        g_array_append_val(index->pending, pages->listed);
        timeline_add(timeline, gpu, &row->sample);
    }
    if (failure) {
        g_propagate_error(error, failure);
        return false;
    }
    timeline_finish(timeline);
    return true;
}

static int compare_gpus(const void *left, const void *right)
{
    return log_gpu_compare((*(ReplayGpu *const *)left)->gpu, (*(ReplayGpu *const *)right)->gpu);
}

static void gather_hosts(ReplayIndex *index)
{
    g_ptr_array_sort(index->gpus, compare_gpus);
    ReplayHost *host = NULL;
    for (guint i = 0; i < index->gpus->len; i++) {
        ReplayGpu *played = index->gpus->pdata[i];
        Pages *pages = played->pages;
        if (pages->frames == 0)
            continue;
        write_page(index, pages);
        if (!host ||
            ((ReplayGpu *)host->gpus->pdata[0])->gpu->host_number != played->gpu->host_number) {
            ReplayHost next = {g_ptr_array_new(), NAN, NAN, NAN};
            g_array_append_val(index->hosts, next);
            host = &g_array_index(index->hosts, ReplayHost, index->hosts->len - 1);
        }
        g_ptr_array_add(host->gpus, played);
        host->start_s = fmin(host->start_s, g_array_index(pages->bookmarks, Bookmark, 0).first_s);
        host->end_s = fmax(host->end_s, last_frame(pages)->at_s);
        if (pages->joined_s > 0)
            host->step_s = fmin(host->step_s, pages->joined_s / (double)pages->joined_steps);
    }
    for (guint i = 0; i < index->hosts->len; i++) {
        host = &g_array_index(index->hosts, ReplayHost, i);
        host->step_s = known(host->step_s) ? host->step_s : 1;
    }
}

ReplayIndex *replay_index_read(char *const *paths, const LogQuery *query, Notify notify,
                               GError **error)
{
    g_autoptr(ReplayIndex) index = g_new0(ReplayIndex, 1);
    index->gpu_set = log_gpu_set_new();
    index->gpus = g_ptr_array_new_with_free_func(replay_gpu_free);
    index->hosts = g_array_new(FALSE, FALSE, sizeof(ReplayHost));
    index->pending = g_array_new(FALSE, FALSE, sizeof(TextRange));
    index->query = query;
    tempfile_open(&index->tempfile);
    g_autoptr(LogSet) logs = log_set_open(paths, &query->hints, error);
    if (!logs || !read_rows(index, logs, error))
        return NULL;
    gather_hosts(index);
    if (!replay_index_check(index, error))
        return NULL;
    if (index->hosts->len == 0) {
        error_set(error, ERROR_FAILED, "no sample lies within --since and --until");
        return NULL;
    }
    const LogSetReport *report = log_set_report(logs);
    if (report->bad_rows > 0)
        notify("bad rows skipped: %" G_GUINT64_FORMAT "; the first is %s:%" G_GUINT64_FORMAT ": %s",
               report->bad_rows, report->first_bad_name, report->first_bad_line,
               report->first_bad_cause);
    return g_steal_pointer(&index);
}

void replay_index_free(ReplayIndex *index)
{
    for (guint i = 0; i < index->hosts->len; i++)
        g_ptr_array_unref(g_array_index(index->hosts, ReplayHost, i).gpus);
    g_array_unref(index->hosts);
    g_array_unref(index->pending);
    g_ptr_array_unref(index->gpus);
    log_gpu_set_free(index->gpu_set);
    tempfile_close(&index->tempfile);
    g_free(index);
}

const GArray *replay_index_hosts(const ReplayIndex *index)
{
    return index->hosts;
}

static const Frame *frame_at(ReplayIndex *index, Pages *pages, guint64 number)
{
    guint page = (guint)(number / FRAMES_PER_PAGE);
    if (page != pages->open)
        tempfile_read(&index->tempfile, g_array_index(pages->bookmarks, Bookmark, page).offset,
                      pages->page, sizeof pages->page);
    pages->open = page;
    return &pages->page[number % FRAMES_PER_PAGE];
}

/* How many frames come at or before `at_s`. */
static guint64 count_until(ReplayIndex *index, Pages *pages, double at_s)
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
    high = MIN(low * FRAMES_PER_PAGE, pages->frames);
    for (low = (low - 1) * FRAMES_PER_PAGE; low < high;) {
        guint64 middle = (low + high) / 2;
        if (frame_at(index, pages, middle)->at_s <= at_s)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const Frame *replay_index_frame(ReplayIndex *index, const ReplayGpu *played, double at_s)
{
    guint64 count = count_until(index, played->pages, at_s);
    return count ? frame_at(index, played->pages, count - 1) : NULL;
}

double replay_index_next_s(ReplayIndex *index, const ReplayGpu *played, double at_s)
{
    guint64 count = count_until(index, played->pages, at_s);
    return count < played->pages->frames ? frame_at(index, played->pages, count)->at_s : INFINITY;
}

char *replay_index_text(ReplayIndex *index, TextRange range)
{
    char *text = g_malloc0(range.length + 1);
    tempfile_read(&index->tempfile, range.offset, text, range.length);
    return text;
}

bool replay_index_check(const ReplayIndex *index, GError **error)
{
    return tempfile_check(&index->tempfile, error);
}
