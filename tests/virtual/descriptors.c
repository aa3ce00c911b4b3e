#include "descriptors.h"

#include "virtual.h"

#include <errno.h>
#include <stdbool.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

/* After so many polls the kernel is asked anyway, for a signal from outside. */
enum { MOST_DESCRIPTORS = 1024, TRUSTED_POLLS = 256 };

typedef struct {
    enum { FOREIGN, EVENT, OWN } kind;
    eventfd_t events;
    guint64 quiet_until; /* a number of polls */
} Descriptor;

static Descriptor descriptors[MOST_DESCRIPTORS];
static guint64 polls;

WRAP(eventfd);
WRAP(eventfd_read);
WRAP(signalfd);
WRAP(socketpair);
typeof(ppoll) __real_ppoll;

static Descriptor *find(int fd)
{
    static Descriptor foreign;
    return fd >= 0 && fd < MOST_DESCRIPTORS ? &descriptors[fd] : &foreign;
}

static int add(int fd, Descriptor descriptor)
{
    g_assert(fd >= 0 && fd < MOST_DESCRIPTORS);
    descriptors[fd] = descriptor;
    return fd;
}

int __wrap_eventfd(unsigned events, int flags)
{
    g_assert(flags & EFD_NONBLOCK && !(flags & EFD_SEMAPHORE));
    return add(__real_eventfd(0, flags), (Descriptor){EVENT, events, 0});
}

int __wrap_signalfd(int fd, const sigset_t *mask, int flags)
{
    return add(__real_signalfd(fd, mask, flags), (Descriptor){OWN, 0, 0});
}

int __wrap_socketpair(int domain, int type, int protocol, int ends[2])
{
    int status = __real_socketpair(domain, type, protocol, ends);
    for (int i = 0; i < 2 && status == 0 && type == (SOCK_SEQPACKET | SOCK_CLOEXEC); i++)
        add(ends[i], (Descriptor){OWN, 0, 0});
    return status;
}

int __wrap_eventfd_read(int fd, eventfd_t *value)
{
    *value = find(fd)->events;
    find(fd)->events = 0;
    if (*value > 0)
        return 0;
    errno = EAGAIN;
    return -1;
}

void descriptors_add_event(int fd, eventfd_t value)
{
    g_assert(find(fd)->kind == EVENT);
    find(fd)->events += value;
}

void descriptors_stir(void)
{
    polls += TRUSTED_POLLS;
}

void descriptors_close(int fd)
{
    *find(fd) = (Descriptor){0};
    descriptors_stir();
}

int descriptors_poll(struct pollfd *fds, nfds_t count, const sigset_t *mask)
{
    bool asks_kernel = false;
    polls++;
    for (struct pollfd *one = fds; one < fds + count; one++) {
        const Descriptor *descriptor = find(one->fd);
        bool is_quiet = one->events == POLLIN && polls < descriptor->quiet_until;
        asks_kernel |= one->fd >= 0 && descriptor->kind != EVENT && !is_quiet;
        one->revents = 0;
    }
    if (asks_kernel && __real_ppoll(fds, count, &(struct timespec){0}, mask) < 0)
        return -1;
    int ready = 0;
    for (struct pollfd *one = fds; one < fds + count; one++) {
        Descriptor *descriptor = find(one->fd);
        if (descriptor->events > 0)
            one->revents |= one->events & POLLIN;
        if (asks_kernel && descriptor->kind == OWN && one->events == POLLIN)
            descriptor->quiet_until = one->revents ? 0 : polls + TRUSTED_POLLS;
        ready += one->revents != 0;
    }
    return ready;
}
