/* Writing to descriptors. */
#pragma once

#include <stddef.h>

/* Gives how many bytes were written: all of them, or fewer with errno set. */
size_t io_write(int fd, const void *bytes, size_t length);
