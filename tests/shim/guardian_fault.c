/* Preloaded, it plants the bug that GUARDIAN_FAULT names in the guardian, once that has detached
 * and accepts its caller. */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

/* Volatile, so that the compiler neither sees the bugs nor removes them. */
static char *volatile block;
static volatile size_t block_size = 16;
static volatile int largest = INT_MAX;

static void commit(const char *fault)
{
    if (strcmp(fault, "overrun") == 0) {
        block = malloc(block_size);
        memset(block, 0, block_size + 1);
    } else if (strcmp(fault, "leak") == 0) {
        /* Several, as a stale copy of the last pointer may be left on the stack. */
        for (int i = 0; i < 8; i++)
            block = malloc(block_size);
    } else if (strcmp(fault, "overflow") == 0) {
        largest = largest + 1;
    } else if (strcmp(fault, "crash") == 0) {
        *block = 0;
    } else if (strcmp(fault, "abort") == 0) {
        abort();
    }
}

int accept4(int fd, __SOCKADDR_ARG addr, socklen_t *addr_len, int flags)
{
    const char *fault = getenv("GUARDIAN_FAULT");
    if (fault && strcmp(program_invocation_short_name, "gpugauge-guardian") == 0)
        commit(fault);
    __typeof__(accept4) *real = dlsym(RTLD_NEXT, "accept4");
    return real(fd, addr, addr_len, flags);
}
