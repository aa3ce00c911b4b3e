/* Lets a pager or a curses program read single keys although its output goes to a pseudo-terminal
 * of ours. It sets its modes on that one, so they are copied to the user's terminal. Some read keys
 * from there too, so a key that the job has not taken from the user's terminal is passed on.
 * Only system calls are made, so a fork may use it. */
#pragma once

#include <stdbool.h>
#include <termios.h>

typedef struct {
    int terminal, master; /* the user's, and the pseudo-terminal's */
    bool has_changed;
    struct termios before, applied;
    double key_since_s; /* when a key was first seen to wait, or infinity */
} TerminalKeys;

enum { TERMINAL_KEYS_EVERY_MS = 50 };

/* The modes that the pseudo-terminal begins with. */
bool terminal_keys_prepare(int terminal, int slave);

/* Call it after each piece of output, and every TERMINAL_KEYS_EVERY_MS. */
void terminal_keys_follow(TerminalKeys *keys);

void terminal_keys_restore(TerminalKeys *keys);
