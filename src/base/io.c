#include "base/io.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

size_t io_write(int fd, const void *bytes, size_t length)
{
    size_t done = 0;
    while (done < length) {
        ssize_t count = write(fd, (const char *)bytes + done, length - done);
        if (count >= 0)
            done += count;
        else if (errno == EAGAIN) /* another program made a shared pipe non-blocking */
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            break;
    }
    return done;
}
