/* A virtual clock. The program's threads become coroutines, of which one runs at a time; when all
 * wait, the clock jumps to the first that is due. So an hour takes a moment, and a seed replays. */
#pragma once

#include <glib.h>

/* The linker sends the program's own calls of NAME to __wrap_NAME. */
#define WRAP(name) typeof(name) __real_##name, __wrap_##name

/* Call it first. Each wake-up is late by up to a few tenths of a millisecond, by the seed. */
void scheduler_init(double now_s, guint32 seed);

void scheduler_spawn(void *(*body)(void *data), void *data);

/* Sends the program a signal, and wakes whoever waits for one. */
void scheduler_raise(int number);

/* Writes it to the truth file. */
void machine_note_start(double at_s, double unix_s);
