/* The bytes of a file or a pipe. gzip is recognised by its first bytes, and unpacked. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

typedef struct Input Input;

/* Reads a duplicate of `fd`, from where that stands. `name` is for messages. */
Input *input_new(int fd, const char *name, GError **error);
void input_free(Input *input);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Input, input_free)

/* A second input that goes on from the same place by itself. NULL for a pipe. */
Input *input_copy(Input *input);

bool input_is_pipe(const Input *input);
bool input_is_gzip(const Input *input);

/* The count of bytes, which is 0 at the end and -1 on an error. */
ssize_t input_read(Input *input, char *into, size_t room, GError **error);

/* Whether the error was only that gzip data ends early, so that all before it is sound. */
bool input_is_cut_short(const Input *input);
