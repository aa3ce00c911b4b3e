#include "commands/top/replay.h"

#include "base/clock.h"
#include "logs/log_cells.h"
#include "logs/log_reader.h"
#include "logs/timeline.h"
#include "tabular/csv_reader.h"
#include "tabular/number_text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* A temporary file without a name, which is added to and read anywhere. Its first failure is kept
 * for tempfile_check. */
typedef struct {
    FILE *file;
    guint64 size;
    int failure; /* an errno, or 0 */
} Tempfile;

/* /tmp is often held in memory. */
static const char *tempfile_folder(void)
{
    return g_getenv("TMPDIR") || access("/var/tmp", W_OK) != 0 ? g_get_tmp_dir() : "/var/tmp";
}

static void tempfile_open(Tempfile *tempfile)
{
    g_autofree char *path = g_build_filename(tempfile_folder(), "gpugauge-XXXXXX", NULL);
    int fd = g_mkstemp_full(path, O_RDWR | O_CLOEXEC, 0600);
    *tempfile = (Tempfile){.file = fd < 0 ? NULL : fdopen(fd, "w")};
    tempfile->failure = tempfile->file ? 0 : errno;
    if (fd >= 0)
        unlink(path);
}

static void tempfile_close(Tempfile *tempfile)
{
    if (tempfile->file)
        fclose(tempfile->file);
}

/* Returns the offset. */
static guint64 tempfile_add(Tempfile *tempfile, const void *data, size_t size)
{
    if (!tempfile->failure && size > 0 && fwrite(data, size, 1, tempfile->file) != 1)
        tempfile->failure = errno;
    tempfile->size += size;
    return tempfile->size - size;
}

/* Returns zeros after a failure. */
static void tempfile_read(Tempfile *tempfile, guint64 offset, void *data, size_t size)
{
    errno = 0;
    if (!tempfile->failure &&
        (fflush(tempfile->file) != 0 ||
         pread(fileno(tempfile->file), data, size, (off_t)offset) != (ssize_t)size))
        tempfile->failure = errno ?: EIO;
    if (tempfile->failure)
        memset(data, 0, size);
}

static bool tempfile_check(const Tempfile *tempfile, GError **error)
{
    if (tempfile->failure)
        return error_fail(
            error, "cannot keep a temporary file in %s: %s; set TMPDIR to a folder with room",
            tempfile_folder(), g_strerror(tempfile->failure));
    return true;
}

enum { FRAMES_PER_PAGE = 128 };

/* A piece of the index's text. */
typedef struct {
    guint64 offset;
    guint32 length;
} TextRange;

typedef struct {
    double at_s;    /* never goes back */
    double until_s; /* when the next frame comes; unknown if a gap follows, or nothing */
    double wall_s, energy_j;
    float value[LOG_READING_COUNT];
    TextRange processes;
    int throttle;
    bool has_date, energy_partial, is_covered;
} Frame;

/* The frames of one GPU. */
typedef struct {
    const LogGpu *gpu;
    double peak[LOG_READING_COUNT];
    struct Pages *pages;
} ReplayGpu;

typedef struct {
    GPtrArray *gpus; /* in the order of their indices */
    double start_s, end_s, step_s;
} ReplayHost;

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

/* A log in a form that can be played from any moment. Its rows are in a temporary file, so a pipe
 * will do, and memory holds 16 bytes for each page of them. */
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
    frame->energy_j = sum_known(last->energy_j, step->energy_j);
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
        .is_covered = sample->is_covered,
    };
    for (int i = 0; i < LOG_READING_COUNT; i++) {
        frame.value[i] = (float)sample->value[i];
        played->peak[i] = max_known(played->peak[i], sample->value[i]);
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
        host->start_s =
            min_known(host->start_s, g_array_index(pages->bookmarks, Bookmark, 0).first_s);
        host->end_s = max_known(host->end_s, last_frame(pages)->at_s);
        if (pages->joined_s > 0)
            host->step_s = min_known(host->step_s, pages->joined_s / (double)pages->joined_steps);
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
    if (!tempfile_check(&index->tempfile, error))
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

/* The GPU's last frame at or before `at_s`, or NULL. It lasts until the next call on that GPU.
 */
static const Frame *replay_index_frame(ReplayIndex *index, const ReplayGpu *played, double at_s)
{
    guint64 count = count_until(index, played->pages, at_s);
    return count ? frame_at(index, played->pages, count - 1) : NULL;
}

/* The time of its first frame after `at_s`, or INFINITY. */
static double replay_index_next_s(ReplayIndex *index, const ReplayGpu *played, double at_s)
{
    guint64 count = count_until(index, played->pages, at_s);
    return count < played->pages->frames ? frame_at(index, played->pages, count)->at_s : INFINITY;
}

static char *replay_index_text(ReplayIndex *index, TextRange range)
{
    char *text = g_malloc0(range.length + 1);
    tempfile_read(&index->tempfile, range.offset, text, range.length);
    return text;
}

static const double SHORTEST_FRAME_S = 0.1, LONGEST_FRAME_S = 1, GAP_PLAYS_S = 3;

/* The rows of one tick may have times that differ by a little. In steps. */
static const double SLACK = 0.25;

static const LogReading GRAPH_READINGS[GRAPH_COUNT] = {LOG_GPU_UTIL, LOG_MEM_USED, LOG_POWER,
                                                       LOG_CLOCK};

typedef struct {
    Source source;
    ReplayIndex *index;
    double at_s;     /* on the index */
    double played_s; /* the monotonic time to which that belongs */
    double speed;    /* since then; 0 if it stood still */
} Replay;

static bool covers(const Frame *frame, double at_s, double step_s)
{
    return frame && (known(frame->until_s) || at_s < frame->at_s + step_s);
}

/* monitor_gpu.sh lists the processes of every GPU in each row, by UUIDs that it never explains. */
static void add_processes(HostView *view, const ReplayHost *host, const LogGpu *gpu,
                          const char *text)
{
    view->processes_known |= g_str_equal(text, "none") || !number_is_missing(slice_of(text));
    bool repeats = view->processes->len > 0;
    for (const char *at = text, *stop; *at; at = stop + (*stop != '\0')) {
        stop = strchrnul(at, ';');
        ProcessListing listing;
        if (!process_listing_parse(slice_trimmed(at, stop), &listing))
            continue;
        bool is_own = *gpu->id || listing.gpu_id.length == 0 || host->gpus->len == 1;
        if (!is_own && repeats)
            return;
        g_autofree char *name = csv_text(listing.name);
        ProcessView process = {(int)listing.pid,
                               is_own ? gpu->index : -1,
                               -1,
                               listing.mem_mib,
                               NAN,
                               NAN,
                               "",
                               host_view_keep(view, name),
                               ""};
        g_array_append_val(view->processes, process);
    }
}

static void fill_history(Replay *replay, const ReplayHost *host, const ReplayGpu *played,
                         CardView *card)
{
    /* Older points lie on a grid, so that the graph scrolls and does not shimmer. */
    double now = (replay->at_s - host->start_s) / host->step_s + SLACK;
    for (int age = 0; age < HISTORY_LENGTH; age++) {
        double at_s = host->start_s + (age ? floor(now) - age + SLACK : now) * host->step_s;
        const Frame *frame = replay_index_frame(replay->index, played, at_s);
        for (Graph graph = 0; graph < GRAPH_COUNT && covers(frame, at_s, host->step_s); graph++)
            card->graph[graph][age] = frame->value[GRAPH_READINGS[graph]];
    }
    for (Graph graph = GRAPH_MEMORY; graph < GRAPH_COUNT; graph++)
        card->scale[graph] = played->peak[GRAPH_READINGS[graph]];
}

static void add_card(Replay *replay, const ReplayHost *host, const ReplayGpu *played,
                     HostView *view)
{
    g_array_set_size(view->cards, view->cards->len + 1);
    CardView *card = host_view_card(view, (int)view->cards->len - 1);
    card_view_init(card);
    card->index = played->gpu->index;
    card->name = played->gpu->name;
    card->id = played->gpu->id;
    fill_history(replay, host, played, card);

    double at_s = replay->at_s + SLACK * host->step_s;
    const Frame *frame = replay_index_frame(replay->index, played, at_s);
    bool is_present = covers(frame, at_s, host->step_s);
    card->absence = is_present ? NULL : "not in the log at this time";
    if (!frame)
        return;
    card->energy_j = frame->energy_j;
    card->energy_partial = frame->energy_partial;
    card->is_covered = frame->is_covered;
    if (known(frame->wall_s) && (is_present || !*view->time.text)) {
        LogTime time = {.wall_s = frame->wall_s + (is_present ? 0 : replay->at_s - frame->at_s),
                        .has_date = frame->has_date};
        view->time = log_time_label(&time);
    }
    if (!is_present)
        return;
    for (Graph graph = 0; graph < GRAPH_COUNT; graph++)
        card->value[GRAPH_METRICS[graph]] = frame->value[GRAPH_READINGS[graph]];
    card->value[METRIC_TEMP] = frame->value[LOG_TEMP];
    card->value[METRIC_THROTTLE] = frame->throttle < 0 ? NAN : (double)frame->throttle;
    view->cpu_pct = frame->value[LOG_CPU];
    g_autofree char *processes = replay_index_text(replay->index, frame->processes);
    add_processes(view, host, played->gpu, processes);
}

/* When the host is next in the log, if it is not there now. */
static double gap_end_s(Replay *replay, const ReplayHost *host)
{
    double at_s = replay->at_s + SLACK * host->step_s, end_s = host->end_s;
    for (guint i = 0; i < host->gpus->len; i++) {
        if (covers(replay_index_frame(replay->index, host->gpus->pdata[i], at_s), at_s,
                   host->step_s))
            return NAN;
        end_s = fmin(end_s, replay_index_next_s(replay->index, host->gpus->pdata[i], at_s));
    }
    return end_s;
}

static void move(Replay *replay, const ReplayHost *host, Controls *controls)
{
    double now_s = clock_now_s();
    bool seeks = controls->seek_steps != 0 || controls->seek_share != 0;
    replay->at_s += (now_s - replay->played_s) * replay->speed;
    replay->played_s = now_s;
    replay->at_s = CLAMP(replay->at_s, host->start_s, host->end_s);
    replay->at_s +=
        controls->seek_steps * host->step_s + controls->seek_share * (host->end_s - host->start_s);
    replay->at_s = CLAMP(replay->at_s, host->start_s, host->end_s);
    controls->seek_steps = controls->seek_share = 0;

    bool plays = !controls->paused && replay->at_s < host->end_s;
    /* Skips most of a long gap in the log. */
    if (plays && replay->speed > 0 && !seeks)
        replay->at_s =
            max_known(replay->at_s, gap_end_s(replay, host) - GAP_PLAYS_S * controls->speed);
    replay->speed = plays ? controls->speed : 0;
    double frame_s = CLAMP(host->step_s / controls->speed, SHORTEST_FRAME_S, LONGEST_FRAME_S);
    replay->source.due_s = plays ? now_s + frame_s : INFINITY;
}

static bool advance(Source *source, HostView *view, Controls *controls, GError **error)
{
    Replay *replay = (Replay *)source;
    const GArray *hosts = replay->index->hosts;
    const ReplayHost *host = &g_array_index(hosts, ReplayHost, controls->host);
    move(replay, host, controls);

    host_view_empty(view);
    view->is_replay = true;
    view->host = ((ReplayGpu *)host->gpus->pdata[0])->gpu->host;
    view->host_number = controls->host;
    view->host_count = hosts->len;
    view->time = (Label){""};
    view->step_s = host->step_s;
    view->elapsed_s = replay->at_s - host->start_s;
    view->length_s = host->end_s - host->start_s;
    for (guint i = 0; i < host->gpus->len; i++)
        add_card(replay, host, host->gpus->pdata[i], view);
    return tempfile_check(&replay->index->tempfile, error);
}

static void replay_free(Source *source)
{
    g_free(source);
}

Source *replay_new(ReplayIndex *index)
{
    Replay *replay = g_new(Replay, 1);
    *replay = (Replay){.source = {.advance = advance, .free = replay_free, .fd = -1},
                       .index = index,
                       .at_s = -INFINITY};
    return &replay->source;
}
