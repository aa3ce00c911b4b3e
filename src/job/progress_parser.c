#include "job/progress_parser.h"

#include "base/clock.h"
#include "base/sysfile.h"
#include "job/user_metric.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { STREAMS = 2, MOST_WAITING = 4096 };

/* So many reports, with one move of the count or one wait among them, are too many. */
enum { CROWD = 20 };
static const double WAIT_S = 0.005;

struct ProgressParser {
    GRegex *pattern;
    int nothing;
    Tap *taps[STREAMS];
    Bypass bypasses[STREAMS];
    GMutex lock;
    GArray *milestones;
    double matches;
    Milestone last;
    double reports, moves, waits;
};

static void hear(const char *line, void *data)
{
    ProgressParser *parser = data;
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(parser->pattern, line, 0, &match))
        return;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&parser->lock);
    Milestone milestone = {
        clock_now_s(), g_match_info_get_match_count(match) > 1 ? user_metric_of_match(match) : NAN};
    for (bool counts = !known(milestone.count); counts && g_match_info_matches(match);
         g_match_info_next(match, NULL))
        milestone.count = ++parser->matches;
    parser->reports++;
    parser->moves += milestone.count != parser->last.count;
    parser->waits += milestone.at_s - parser->last.at_s > WAIT_S;
    parser->last = milestone;
    /* The count is cumulative, so of a flood the last will do. */
    g_array_set_size(parser->milestones, MIN(parser->milestones->len, MOST_WAITING));
    g_array_append_val(parser->milestones, milestone);
}

static bool is_same_file(int fd, int other_fd)
{
    struct stat one, other;
    return fstat(fd, &one) == 0 && fstat(other_fd, &other) == 0 && one.st_dev == other.st_dev &&
           one.st_ino == other.st_ino;
}

ProgressParser *progress_parser_new(GRegex *pattern, JobSpec *spec, GError **error)
{
    g_autoptr(ProgressParser) parser = g_new(ProgressParser, 1);
    *parser = (ProgressParser){.pattern = pattern,
                               .nothing = open("/dev/null", O_WRONLY | O_CLOEXEC),
                               .bypasses = {BYPASS_NONE, BYPASS_NONE},
                               .milestones = g_array_new(FALSE, FALSE, sizeof(Milestone))};
    g_mutex_init(&parser->lock);
    /* Python and Fortran hold back what they write to a pipe, unless told not to. */
    g_setenv("PYTHONUNBUFFERED", "1", FALSE);
    g_setenv("GFORTRAN_UNBUFFERED_PRECONNECTED", "y", FALSE);
    /* Streams with one destination stay in order only if they travel together. */
    bool together = is_same_file(spec->stdout_fd, spec->stderr_fd);
    int *streams[STREAMS] = {&spec->stdout_fd, &spec->stderr_fd};
    for (int i = 0; i < (together ? 1 : STREAMS); i++) {
        parser->taps[i] = tap_new(parser->nothing, hear, parser, error);
        if (!parser->taps[i] ||
            !bypass_open(&parser->bypasses[i], *streams[i], tap_fd(parser->taps[i]), error))
            return NULL;
        *streams[i] = parser->bypasses[i].fd;
    }
    if (together)
        spec->stderr_fd = spec->stdout_fd;
    return g_steal_pointer(&parser);
}

void progress_parser_free(ProgressParser *parser)
{
    for (int i = 0; i < STREAMS; i++) {
        bypass_close(&parser->bypasses[i]);
        g_clear_pointer(&parser->taps[i], tap_free);
    }
    sysfile_close(&parser->nothing);
    g_array_unref(parser->milestones);
    g_mutex_clear(&parser->lock);
    g_free(parser);
}

GArray *progress_parser_take(ProgressParser *parser)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&parser->lock);
    GArray *taken = parser->milestones;
    parser->milestones = g_array_new(FALSE, FALSE, sizeof(Milestone));
    return taken;
}

const char *progress_parser_doubt(ProgressParser *parser)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&parser->lock);
    if (parser->reports == 0)
        return "no line of the output matched --progress";
    if (parser->reports > CROWD * MAX(parser->moves, 1))
        return "the number that --progress finds hardly moves; put its group around the step";
    if (parser->reports > CROWD * MAX(parser->waits, 1) && parser->waits < CROWD * CROWD)
        return "the job's output came in a few large blocks; start it with 'stdbuf -oL'";
    return NULL;
}

bool progress_parser_finish(ProgressParser *parser, GError **error)
{
    int failure = 0;
    for (int i = 0; i < STREAMS; i++)
        failure = bypass_close(&parser->bypasses[i]) ?: failure;
    return !failure || error_fail(error, "some of the job's output could not be written: %s",
                                  g_strerror(failure));
}
