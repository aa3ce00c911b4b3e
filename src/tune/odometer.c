#include "tune/odometer.h"

#include "base/clock.h"
#include "base/sysfile.h"
#include "measure/figure.h"

#include <fcntl.h>
#include <unistd.h>

enum { STREAMS = 2, MOST_WAITING = 4096 };

struct Odometer {
    GRegex *pattern;
    int nothing;
    Tap *taps[STREAMS];
    Bypass bypasses[STREAMS];
    GMutex lock;
    GArray *milestones;
    double matches;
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
    /* The count is cumulative, so of a flood the last will do. */
    g_array_set_size(odometer->milestones, MIN(odometer->milestones->len, MOST_WAITING));
    g_array_append_val(odometer->milestones, milestone);
}

Odometer *odometer_new(GRegex *pattern, JobSpec *spec, GError **error)
{
    g_autoptr(Odometer) odometer = g_new(Odometer, 1);
    *odometer = (Odometer){.pattern = pattern,
                           .nothing = open("/dev/null", O_WRONLY | O_CLOEXEC),
                           .bypasses = {BYPASS_NONE, BYPASS_NONE},
                           .milestones = g_array_new(FALSE, FALSE, sizeof(Milestone))};
    g_mutex_init(&odometer->lock);
    /* Programs hold back what they write to a pipe, so stdout is always a terminal. That must not
     * bring colour into a file. Python, also behind a pipe of the job's own, obeys the variable. */
    if (!isatty(spec->stdout_fd))
        g_setenv("NO_COLOR", "1", FALSE);
    g_setenv("PYTHONUNBUFFERED", "1", FALSE);
    int *streams[STREAMS] = {&spec->stdout_fd, &spec->stderr_fd};
    for (int i = 0; i < STREAMS; i++) {
        odometer->taps[i] = tap_new(odometer->nothing, hear, odometer, error);
        if (!odometer->taps[i] ||
            !bypass_open(&odometer->bypasses[i], *streams[i], tap_fd(odometer->taps[i]),
                         i == 0 || isatty(*streams[i]), error))
            return NULL;
        *streams[i] = odometer->bypasses[i].fd;
    }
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
