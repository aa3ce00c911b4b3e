#include "commands/top/help.h"

#include "commands/top/layout.h"

#include <string.h>

typedef enum { LIVE = 1, REPLAY = 2, BOTH = LIVE | REPLAY } Use;

typedef struct {
    Use use;
    const char *keys, *meaning;
} Entry;

static const Entry PAGE[] = {
    {BOTH, "Up Down", "Move through the GPUs and processes; also k j PgUp PgDn"},
    {BOTH, "Tab", "Jump between the GPUs and the processes"},
    {BOTH, "Enter", "Every metric of a GPU, or a process's whole command line"},
    {BOTH, "g", "Graphs of every GPU, of the chosen one, or none"},
    {BOTH, "s S r", "Sort by the next or the previous column; reverse"},
    {BOTH, "/", "Filter by command, user, job or PID; Esc clears it"},
    {LIVE, "Left Right", "Scroll the command lines"},
    {LIVE, "Space", "Pause the view; graphs and energy go on behind it"},
    {REPLAY, "Space", "Play or pause"},
    {REPLAY, "+ -", "Faster, slower"},
    {REPLAY, "Left Right", "Back or on by ten samples, times the speed"},
    {REPLAY, ", .", "Back or on by one sample"},
    {REPLAY, "[ ]", "Back or on by a tenth of the log"},
    {REPLAY, "Home End", "To the start, to the end"},
    {REPLAY, "n N", "The next or the previous host"},
    {BOTH, "q", "Quit"},
    {BOTH, "", ""},
    {BOTH, "-", "Unknown, as is a gap in a graph"},
    {BOTH, "ENERGY", "Since the start; after > some of the time is missing"},
    {BOTH, "THROTTLE", "Why the clock is below its highest"},
    {LIVE, "SHARE", "A process's part of the GPU's time"},
    {LIVE, "CPU", "100% is one core"},
    {LIVE, "JOB", "A Slurm job's number, or a container's id"},
};

static const Entry HINTS[] = {
    {BOTH, "?", "help"},     {BOTH, "q", "quit"},      {BOTH, "Space", "pause"},
    {REPLAY, "[ ]", "seek"}, {REPLAY, "+ -", "speed"}, {BOTH, "Enter", "details"},
    {BOTH, "s", "sort"},     {BOTH, "/", "filter"},    {BOTH, "g", "graphs"},
};

static bool applies(const Entry *entry, const HostView *view)
{
    return entry->use & (view->is_replay ? REPLAY : LIVE);
}

void help_draw_page(Canvas *canvas, Box box, const HostView *view, Controls *controls)
{
    const Entry *entries[G_N_ELEMENTS(PAGE)];
    int count = 0, room = box.height - 1;
    for (size_t i = 0; i < G_N_ELEMENTS(PAGE); i++)
        if (applies(&PAGE[i], view))
            entries[count++] = &PAGE[i];
    int first = controls->first_help_row = layout_scroll(controls->first_help_row, -1, count, room);
    canvas_fill(canvas, 0, box.y, box.width, ' ', INK_BAR);
    canvas_text(canvas, 1, box.y, box.width, "Keys", INK_BAR);
    for (int i = first; i < count && i < first + room; i++) {
        int y = box.y + 1 + i - first;
        canvas_text_right(canvas, 0, y, 11, entries[i]->keys, INK_STRONG);
        canvas_text(canvas, 13, y, box.width, entries[i]->meaning, INK_PLAIN);
    }
}

void help_draw_hints(Canvas *canvas, int x, int y, const HostView *view, const Controls *controls)
{
    for (const Entry *hint = HINTS; hint < HINTS + G_N_ELEMENTS(HINTS); hint++) {
        const char *meaning = hint->meaning;
        if (controls->page != PAGE_MAIN && g_str_equal(hint->keys, "Enter"))
            meaning = "back";
        if (controls->paused && g_str_equal(hint->keys, "Space"))
            meaning = "play";
        if (!applies(hint, view))
            continue;
        if (x + (int)(strlen(hint->keys) + 1 + strlen(meaning)) > canvas->width)
            return;
        x += canvas_text(canvas, x, y, canvas->width, hint->keys, INK_STRONG) + 1;
        x += canvas_text(canvas, x, y, canvas->width, meaning, INK_FAINT) + 2;
    }
}
