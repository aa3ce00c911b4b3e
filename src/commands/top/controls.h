/* What the user has asked to see, and what each key does to that. */
#pragma once

#include "commands/top/host_view.h"

/* A key is a character, or one of these. */
enum {
    PRESS_NONE = 0,
    PRESS_ENTER = '\n',
    PRESS_ESCAPE = 0x1b,
    PRESS_ERASE = 0x7f,
    PRESS_UP = 0x110000,
    PRESS_DOWN,
    PRESS_LEFT,
    PRESS_RIGHT,
    PRESS_PAGE_UP,
    PRESS_PAGE_DOWN,
    PRESS_HOME,
    PRESS_END,
};

typedef enum { PAGE_MAIN, PAGE_DETAILS, PAGE_HELP } Page;

typedef enum {
    SORT_MEMORY,
    SORT_SHARE,
    SORT_CPU,
    SORT_JOB,
    SORT_COMMAND,
    SORT_GPU,
    SORT_PID,
    SORT_USER,
    SORT_COUNT
} Sort;

typedef enum { GRAPHS_ALL, GRAPHS_CHOSEN, GRAPHS_NONE, GRAPHS_COUNT } GraphMode;

typedef struct {
    Page page;
    GraphMode graphs;
    Sort sort;
    bool reversed, paused, typing, quit;
    char filter[64];

    /* One cursor runs through the cards and on through the listed processes. */
    int card, process; /* the second is -1 while it is on a card */
    int process_pid,
        process_gpu; /* the process that it follows when the list changes; none if the pid is 0 */
    int first_card_row, first_process, first_help_row, command_shift;

    /* For a replay, which carries out a seek and sets it to 0. */
    double speed, seek_steps, seek_share;
    guint host;
} Controls;

#define CONTROLS_INIT ((Controls){.process = -1, .speed = 1})

void controls_press(Controls *controls, const HostView *view, gunichar key);

/* Puts the cursor on something that exists. `listed` is of ProcessView. */
void controls_settle(Controls *controls, const HostView *view, const GPtrArray *listed);
