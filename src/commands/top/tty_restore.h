/* Gives the terminal back when a signal ends the program, a crash included. The signal then takes
 * its course. */
#pragma once

/* Notes the terminal's present modes, and catches the signals that are not ignored. */
void tty_restore_install(int fd);

/* What to write to the terminal first. NULL while it is not ours, and must be left alone. */
void tty_restore_arm(const char *exit_sequence);
