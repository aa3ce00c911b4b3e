#include "commands/top/top.h"

#include "commands/top/terminal.h"

bool top_run(Source *source, bool ascii, GError **error)
{
    g_autoptr(Terminal) terminal = terminal_open(ascii, error);
    if (!terminal)
        return false;
    g_auto(HostView) view;
    host_view_init(&view);
    Controls controls = CONTROLS_INIT;
    for (TerminalEvent event = EVENT_REDRAW; event != EVENT_GONE && !controls.quit;) {
        GError *failure = NULL;
        bool changed = source->advance(source, &view, &controls, &failure);
        if (failure) {
            g_propagate_error(error, failure);
            return false;
        }
        if (changed || event != EVENT_TIME) {
            VisibleMetrics visible = screen_draw(terminal_begin(terminal), &view, &controls);
            if (source->want)
                source->want(source, &visible);
            terminal_show(terminal);
        }
        gunichar key;
        event = terminal_wait(terminal, source->due_s, source->fd, &key);
        if (event == EVENT_KEY)
            controls_press(&controls, &view, key);
    }
    return true;
}
