/* Polls without waiting, and mostly without a system call, which would be half of the cost of a
 * virtual hour. Event descriptors are kept in memory. Signals and the guardian's messages come from
 * the program itself, so their descriptors stay quiet until it does something. */
#pragma once

#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>

int descriptors_poll(struct pollfd *fds, nfds_t count, const sigset_t *mask);

/* The program has sent a signal or a message. */
void descriptors_stir(void);

void descriptors_add_event(int fd, eventfd_t value);
void descriptors_close(int fd);
