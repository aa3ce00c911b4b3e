#include "commands/top/controls.h"

#include <string.h>

enum { PAGE_ROWS = 10, COMMAND_STEP = 16, FASTEST = 4096 };

static void type(Controls *controls, gunichar key)
{
    char *filter = controls->filter, *end = filter + strlen(filter);
    if (key == PRESS_ESCAPE || key == ('u' & 0x1f))
        *filter = '\0';
    else if (key == PRESS_ERASE && end > filter)
        *g_utf8_prev_char(end) = '\0';
    else if (key < PRESS_UP && g_unichar_isprint(key) &&
             end + g_unichar_to_utf8(key, NULL) < filter + sizeof controls->filter)
        end[g_unichar_to_utf8(key, end)] = '\0';
    controls->typing = key != PRESS_ENTER && key != PRESS_ESCAPE;
}

static int rows_moved(gunichar key)
{
    if (key == PRESS_UP || key == 'k')
        return -1;
    if (key == PRESS_DOWN || key == 'j')
        return 1;
    return key == PRESS_PAGE_UP ? -PAGE_ROWS : (key == PRESS_PAGE_DOWN ? PAGE_ROWS : 0);
}

static void move(Controls *controls, const HostView *view, int rows)
{
    int cards = (int)view->cards->len;
    int place = (controls->process < 0 ? controls->card : cards + controls->process) + rows;
    /* A page of details stays one of GPUs, or one of processes. */
    if (controls->page == PAGE_DETAILS)
        place = controls->process < 0 ? MIN(place, cards - 1) : MAX(place, cards);
    controls->card = place < cards ? MAX(place, 0) : controls->card;
    controls->process = place < cards ? -1 : place - cards;
    controls->process_pid = 0;
}

static void press_in_replay(Controls *controls, const HostView *view, gunichar key)
{
    if (key == PRESS_LEFT || key == PRESS_RIGHT)
        controls->seek_steps +=
            (key == PRESS_LEFT ? -PAGE_ROWS : PAGE_ROWS) * fmax(controls->speed, 1);
    if (key == ',' || key == '.') {
        controls->seek_steps += key == ',' ? -1 : 1;
        controls->paused = true;
    }
    if (key == '[' || key == ']')
        controls->seek_share += key == '[' ? -0.1 : 0.1;
    if (key == PRESS_HOME || key == PRESS_END)
        controls->seek_share = key == PRESS_HOME ? -2 : 2;
    if (key == '+' || key == '=')
        controls->speed = fmin(controls->speed * 2, FASTEST);
    if (key == '-')
        controls->speed = fmax(controls->speed / 2, 0.25);
    if (key == 'n' || key == 'N')
        controls->host =
            (controls->host + (key == 'n' ? 1 : view->host_count - 1)) % view->host_count;
}

static void press_live(Controls *controls, gunichar key)
{
    if (key == PRESS_LEFT || key == PRESS_HOME)
        controls->command_shift =
            key == PRESS_HOME ? 0 : MAX(controls->command_shift - COMMAND_STEP, 0);
    if (key == PRESS_RIGHT)
        controls->command_shift += COMMAND_STEP;
}

static void press_anywhere(Controls *controls, gunichar key)
{
    switch (key) {
    case '?':
    case 'h':
        controls->page = PAGE_HELP;
        controls->first_help_row = 0;
        break;
    case PRESS_ENTER:
        controls->page = controls->page == PAGE_MAIN ? PAGE_DETAILS : PAGE_MAIN;
        break;
    case PRESS_ESCAPE:
        if (controls->page == PAGE_MAIN)
            *controls->filter = '\0';
        controls->page = PAGE_MAIN;
        break;
    case '\t':
        controls->process = controls->process < 0 ? 0 : -1;
        controls->process_pid = 0;
        break;
    case ' ':
    case 'p':
        controls->paused = !controls->paused;
        break;
    case 's':
    case 'S':
        controls->sort = (controls->sort + (key == 's' ? 1 : SORT_COUNT - 1)) % SORT_COUNT;
        break;
    case 'r':
        controls->reversed = !controls->reversed;
        break;
    case '/':
        controls->typing = true;
        break;
    case 'g':
        controls->graphs = (controls->graphs + 1) % GRAPHS_COUNT;
        break;
    default:
        break;
    }
}

void controls_press(Controls *controls, const HostView *view, gunichar key)
{
    int rows = rows_moved(key);
    if (controls->typing) {
        type(controls, key);
    } else if (key == 'q') {
        controls->quit = true;
    } else if (controls->page == PAGE_HELP) {
        controls->first_help_row += rows;
        controls->page = rows ? PAGE_HELP : PAGE_MAIN;
    } else if (rows) {
        move(controls, view, rows);
    } else {
        press_anywhere(controls, key);
        if (view->is_replay)
            press_in_replay(controls, view, key);
        else
            press_live(controls, key);
    }
}

void controls_settle(Controls *controls, const HostView *view, const GPtrArray *listed)
{
    controls->card = MAX(0, MIN(controls->card, (int)view->cards->len - 1));
    if (controls->process < 0)
        return;
    for (guint i = 0; controls->process_pid && i < listed->len; i++) {
        const ProcessView *process = listed->pdata[i];
        if (process->pid == controls->process_pid && process->gpu == controls->process_gpu)
            controls->process = (int)i;
    }
    controls->process = MIN(controls->process, (int)listed->len - 1);
    if (controls->process < 0)
        return;
    const ProcessView *process = listed->pdata[controls->process];
    controls->process_pid = process->pid;
    controls->process_gpu = process->gpu;
    for (guint i = 0; i < view->cards->len; i++)
        if (host_view_card(view, i)->index == process->gpu)
            controls->card = (int)i;
}
