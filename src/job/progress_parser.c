#include "job/progress_parser.h"

#include "base/clock.h"
#include "job/user_metric.h"

enum { MOST_WAITING = 4096 };

/* So many reports, with one move of the count or one wait among them, are too many. */
enum { CROWD = 20 };
static const double WAIT_S = 0.005;

struct ProgressParser {
    GRegex *pattern;
    OutputCapture *capture;
    GMutex lock;
    GArray *milestones;
    double matches;
    Milestone last;
    double reports, moves, waits;
};

static bool hear_line(const char *line, void *data)
{
    ProgressParser *parser = data;
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(parser->pattern, line, 0, &match))
        return true;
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
    return true;
}

static void hear(const Lines *lines, void *data)
{
    lines_visit(lines, hear_line, data);
}

ProgressParser *progress_parser_new(GRegex *pattern, JobSpec *spec, GError **error)
{
    g_autoptr(ProgressParser) parser = g_new(ProgressParser, 1);
    *parser = (ProgressParser){.pattern = pattern,
                               .milestones = g_array_new(FALSE, FALSE, sizeof(Milestone))};
    g_mutex_init(&parser->lock);
    /* Python and Fortran hold back what they write to a pipe, unless told not to. */
    g_setenv("PYTHONUNBUFFERED", "1", FALSE);
    g_setenv("GFORTRAN_UNBUFFERED_PRECONNECTED", "y", FALSE);
    parser->capture = output_capture_new(spec, &(OutputListeners){hear, hear, parser}, error);
    return parser->capture ? g_steal_pointer(&parser) : NULL;
}

void progress_parser_free(ProgressParser *parser)
{
    g_clear_pointer(&parser->capture, output_capture_free);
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
        return "the number that --progress finds hardly moves; put its capture group around the "
               "step";
    if (parser->reports > CROWD * MAX(parser->waits, 1) && parser->waits < CROWD * CROWD)
        return "the job's output came in a few large blocks; start it with 'stdbuf -oL'";
    return NULL;
}

bool progress_parser_finish(ProgressParser *parser, GError **error)
{
    return output_capture_finish(parser->capture, error);
}
