#include "job/progress_source.h"

#include "base/clock.h"
#include "job/user_metric.h"
#include "process/output_capture.h"

typedef struct {
    double at_s, count;
} Milestone;

enum { MOST_WAITING = 4096 };

/* So many reports, with one move of the count or one wait among them, are too many. */
enum { CROWD = 20 };
static const double WAIT_S = 0.005;

struct ProgressSource {
    GRegex *pattern;
    OutputCapture *capture;
    GMutex lock;
    GArray *milestones;
    double matches, done;
    Milestone last;
    double reports, moves, waits;
};

static bool hear_line(const char *line, void *data)
{
    ProgressSource *source = data;
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(source->pattern, line, 0, &match))
        return true;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&source->lock);
    Milestone milestone = {
        clock_now_s(), g_match_info_get_match_count(match) > 1 ? user_metric_of_match(match) : NAN};
    for (bool counts = !known(milestone.count); counts && g_match_info_matches(match);
         g_match_info_next(match, NULL))
        milestone.count = ++source->matches;
    source->reports++;
    source->moves += milestone.count != source->last.count;
    source->waits += milestone.at_s - source->last.at_s > WAIT_S;
    double gain = milestone.count - (milestone.count < source->last.count ? 0 : source->last.count);
    source->last = milestone;
    if (gain <= 0)
        return true;
    ProgressReport report = {milestone.at_s, 0, source->done += gain, NAN, source->matches == 0};
    /* The count is cumulative, so of a flood the last will do. */
    g_array_set_size(source->milestones, MIN(source->milestones->len, MOST_WAITING));
    g_array_append_val(source->milestones, report);
    return true;
}

static void hear(const Lines *lines, void *data)
{
    lines_visit(lines, hear_line, data);
}

ProgressSource *progress_source_new(const ProgressSpec *spec, JobSpec *job, GError **error)
{
    g_autoptr(ProgressSource) source = g_new(ProgressSource, 1);
    *source = (ProgressSource){.pattern = spec->pattern,
                               .milestones = g_array_new(FALSE, FALSE, sizeof(ProgressReport))};
    g_mutex_init(&source->lock);
    /* Python and Fortran hold back what they write to a pipe, unless told not to. */
    g_setenv("PYTHONUNBUFFERED", "1", FALSE);
    g_setenv("GFORTRAN_UNBUFFERED_PRECONNECTED", "y", FALSE);
    source->capture =
        output_capture_new(job, &(OutputListeners){hear, hear, .data = source}, error);
    return source->capture ? g_steal_pointer(&source) : NULL;
}

void progress_source_free(ProgressSource *source)
{
    g_clear_pointer(&source->capture, output_capture_free);
    g_array_unref(source->milestones);
    g_mutex_clear(&source->lock);
    g_free(source);
}

GArray *progress_source_take(ProgressSource *source)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&source->lock);
    GArray *taken = source->milestones;
    source->milestones = g_array_new(FALSE, FALSE, sizeof(ProgressReport));
    return taken;
}

const char *progress_source_doubt(ProgressSource *source)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&source->lock);
    if (source->reports == 0)
        return "no line of the output matched --progress";
    if (source->reports > CROWD * MAX(source->moves, 1))
        return "the number that --progress finds hardly moves; put its capture group around the "
               "step";
    if (source->reports > CROWD * MAX(source->waits, 1) && source->waits < CROWD * CROWD)
        return "the job's output came in a few large blocks; start it with 'stdbuf -oL'";
    return NULL;
}

bool progress_source_finish(ProgressSource *source, GError **error)
{
    return output_capture_finish(source->capture, error);
}
