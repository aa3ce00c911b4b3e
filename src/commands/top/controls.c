#include "commands/top/controls.h"

#include <string.h>

enum { LEAP = 10, COMMAND_STEP = 16, FASTEST = 4096 };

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
    return key == PRESS_PAGE_UP ? -LEAP : (key == PRESS_PAGE_DOWN ? LEAP : 0);
}

static void move(Controls *controls, const Scene *scene, int rows)
{
    int cards = (int)scene->cards->len;
    int place = (controls->occupant < 0 ? controls->card : cards + controls->occupant) + rows;
    /* A page of details stays one of GPUs, or one of processes. */
    if (controls->page == PAGE_DETAILS)
        place = controls->occupant < 0 ? MIN(place, cards - 1) : MAX(place, cards);
    controls->card = place < cards ? MAX(place, 0) : controls->card;
    controls->occupant = place < cards ? -1 : place - cards;
    controls->occupant_pid = 0;
}

static void press_in_replay(Controls *controls, const Scene *scene, gunichar key)
{
    if (key == PRESS_LEFT || key == PRESS_RIGHT)
        controls->seek_steps += (key == PRESS_LEFT ? -LEAP : LEAP) * fmax(controls->speed, 1);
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
            (controls->host + (key == 'n' ? 1 : scene->host_count - 1)) % scene->host_count;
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
        controls->occupant = controls->occupant < 0 ? 0 : -1;
        controls->occupant_pid = 0;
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

void controls_press(Controls *controls, const Scene *scene, gunichar key)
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
        move(controls, scene, rows);
    } else {
        press_anywhere(controls, key);
        if (scene->is_replay)
            press_in_replay(controls, scene, key);
        else
            press_live(controls, key);
    }
}

void controls_settle(Controls *controls, const Scene *scene, const GPtrArray *listed)
{
    controls->card = MAX(0, MIN(controls->card, (int)scene->cards->len - 1));
    if (controls->occupant < 0)
        return;
    for (guint i = 0; controls->occupant_pid && i < listed->len; i++) {
        const Occupant *occupant = listed->pdata[i];
        if (occupant->pid == controls->occupant_pid && occupant->gpu == controls->occupant_gpu)
            controls->occupant = (int)i;
    }
    controls->occupant = MIN(controls->occupant, (int)listed->len - 1);
    if (controls->occupant < 0)
        return;
    const Occupant *occupant = listed->pdata[controls->occupant];
    controls->occupant_pid = occupant->pid;
    controls->occupant_gpu = occupant->gpu;
    for (guint i = 0; i < scene->cards->len; i++)
        if (scene_card(scene, i)->index == occupant->gpu)
            controls->card = (int)i;
}
