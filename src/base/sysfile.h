/* The small files of /sys and /proc. On failure errno says why. */
#pragma once

#include <glib.h>
#include <sys/types.h>

/* A descriptor to read again and again, or -1. It is closed on exec. */
int sysfile_open(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Closes *fd unless it is -1, and makes it -1. */
void sysfile_close(int *fd);

/* Reads from the start and adds a NUL. Gives the length, or -1, also when fd is -1. */
ssize_t sysfile_read(int fd, char *buffer, size_t size);

/* The number with which the text begins; NAN if there is none that 64 bits could hold. `end` may
 * be NULL. */
double sysfile_parse_number(const char *text, char **end);

/* The number with which the file begins, or NAN. */
double sysfile_number(int fd);

/* The file up to its first NUL, without blanks at the ends. NULL if that is empty or unreadable. */
char *sysfile_text(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* The names in a folder that match a glob, in version order (card2 before card10). Never NULL. */
GPtrArray *sysfile_list(const char *folder, const char *pattern);
