/* Descriptors whose other end may be slow. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Gives how many bytes were written: all of them, or fewer with errno set. */
size_t io_write(int fd, const void *bytes, size_t length);

/* Adds a line to a file, which it creates if need be. After a failure, which sets errno, no part of
 * the line is left. */
bool io_append_line(const char *path, const char *line);

/* Whether a write would begin at once, rather than wait for a reader or a paused terminal. */
bool io_is_ready(int fd);

/* Waits for that, but not once the program has been asked to stop. */
bool io_await(int fd);

/* A line from the terminal on stdin. False at its end, or once the program is asked to stop. */
bool io_read_answer(char *line, size_t size);

/* The last line that is not blank within a file's last `tail_bytes`, stripped; or NULL. */
char *io_last_line(const char *path, size_t tail_bytes);
