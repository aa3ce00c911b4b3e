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

struct Odometer {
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
    Odometer *odometer = data;
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(odometer->pattern, line, 0, &match))
        return;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&odometer->lock);
    Milestone milestone = {clock_now_s(),
                           g_match_info_get_match_count(match) > 1 ? figure_of_match(match) : NAN};
    for (bool counts = !known(milestone.count); counts && g_match_info_matches(match);
         g_match_info_next(match, NULL))
        milestone.count = ++odometer->matches;
    odometer->reports++;
    odometer->moves += milestone.count != odometer->last.count;
    odometer->waits += milestone.at_s - odometer->last.at_s > WAIT_S;
    odometer->last = milestone;
    /* The count is cumulative, so of a flood the last will do. */
    g_array_set_size(odometer->milestones, MIN(odometer->milestones->len, MOST_WAITING));
    g_array_append_val(odometer->milestones, milestone);
}

static bool is_same_file(int fd, int other_fd)
{
    struct stat one, other;
    return fstat(fd, &one) == 0 && fstat(other_fd, &other) == 0 && one.st_dev == other.st_dev &&
           one.st_ino == other.st_ino;
}

Odometer *odometer_new(GRegex *pattern, JobSpec *spec, GError **error)
{
    g_autoptr(Odometer) odometer = g_new(Odometer, 1);
    *odometer = (Odometer){.pattern = pattern,
                           .nothing = open("/dev/null", O_WRONLY | O_CLOEXEC),
                           .bypasses = {BYPASS_NONE, BYPASS_NONE},
                           .milestones = g_array_new(FALSE, FALSE, sizeof(Milestone))};
    g_mutex_init(&odometer->lock);
    /* Python and Fortran hold back what they write to a pipe, unless told not to. */
    g_setenv("PYTHONUNBUFFERED", "1", FALSE);
    g_setenv("GFORTRAN_UNBUFFERED_PRECONNECTED", "y", FALSE);
    /* Streams with one destination stay in order only if they travel together. */
    bool together = is_same_file(spec->stdout_fd, spec->stderr_fd);
    int *streams[STREAMS] = {&spec->stdout_fd, &spec->stderr_fd};
    for (int i = 0; i < (together ? 1 : STREAMS); i++) {
        odometer->taps[i] = tap_new(odometer->nothing, hear, odometer, error);
        if (!odometer->taps[i] ||
            !bypass_open(&odometer->bypasses[i], *streams[i], tap_fd(odometer->taps[i]), error))
            return NULL;
        *streams[i] = odometer->bypasses[i].fd;
    }
    if (together)
        spec->stderr_fd = spec->stdout_fd;
    return g_steal_pointer(&odometer);
}

void odometer_free(Odometer *odometer)
{
    for (int i = 0; i < STREAMS; i++) {
        bypass_close(&odometer->bypasses[i]);
        g_clear_pointer(&odometer->taps[i], tap_free);
    }
    sysfile_close(&odometer->nothing);
    g_array_unref(odometer->milestones);
    g_mutex_clear(&odometer->lock);
    g_free(odometer);
}

GArray *odometer_take(Odometer *odometer)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&odometer->lock);
    GArray *taken = odometer->milestones;
    odometer->milestones = g_array_new(FALSE, FALSE, sizeof(Milestone));
    return taken;
}

const char *odometer_doubt(Odometer *odometer)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&odometer->lock);
    if (odometer->reports == 0)
        return "no line of the output matched --progress";
    if (odometer->reports > CROWD * MAX(odometer->moves, 1))
        return "the number that --progress finds hardly moves; put its group around the step";
    if (odometer->reports > CROWD * MAX(odometer->waits, 1) && odometer->waits < CROWD * CROWD)
        return "the job's output came in a few large blocks; start it with 'stdbuf -oL'";
    return NULL;
}

bool odometer_finish(Odometer *odometer, GError **error)
{
    int failure = 0;
    for (int i = 0; i < STREAMS; i++)
        failure = bypass_close(&odometer->bypasses[i]) ?: failure;
    return !failure || error_fail(error, "some of the job's output could not be written: %s",
                                  g_strerror(failure));
}
