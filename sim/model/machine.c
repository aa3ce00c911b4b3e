#include "model/machine.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* The size stands for a version: a file from a build with another layout is refused. */
static const uint64_t FORMAT = 0x5151a7ed00000000 | sizeof(Machine);

static Machine *map(int fd)
{
    int flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    Machine *machine = mmap(NULL, sizeof *machine, PROT_READ | PROT_WRITE, flags, fd, 0);
    if (machine == MAP_FAILED)
        return NULL;
    /* Most of the file is never used, and should not count as a monitor's memory. */
    madvise(machine, sizeof *machine, MADV_RANDOM);
    return machine;
}

Machine *machine_create(int fd, unsigned gpu_count)
{
    /* A hole that a full disk cannot fill would end its writer by SIGBUS. */
    errno = fd < 0 ? 0 : posix_fallocate(fd, 0, sizeof(Machine));
    Machine *machine = errno == 0 ? map(fd) : NULL;
    if (!machine)
        return NULL;
    machine->format = FORMAT;
    machine->gpu_count = gpu_count;
    for (unsigned i = 0; i < gpu_count; i++)
        sim_gpu_init(&machine->gpus[i], i);
    return machine;
}

static bool has_our_format(int fd)
{
    struct stat status;
    uint64_t format;
    return fstat(fd, &status) == 0 && status.st_size == sizeof(Machine) &&
           pread(fd, &format, sizeof format, 0) == sizeof format && format == FORMAT;
}

Machine *machine_open(const char *path)
{
    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    bool ours = has_our_format(fd);
    Machine *machine = ours ? map(fd) : NULL;
    int cause = ours ? errno : EINVAL;
    close(fd);
    errno = cause;
    return machine;
}

static bool is_listed(const char *list, unsigned index)
{
    for (char *end;; list = end + 1) {
        unsigned long listed = strtoul(list, &end, 10);
        if (end > list && listed == index)
            return true;
        if (*end != ',')
            return false;
    }
}

Visible machine_visible(Machine *machine)
{
    const char *list = getenv(VISIBLE_VARIABLE);
    Visible visible = {0};
    for (unsigned i = 0; i < machine->gpu_count; i++)
        if (!list || is_listed(list, i))
            visible.gpus[visible.count++] = &machine->gpus[i];
    return visible;
}

bool visible_has(const Visible *visible, const SimGpu *gpu)
{
    for (unsigned i = 0; i < visible->count; i++)
        if (visible->gpus[i] == gpu)
            return true;
    return false;
}

bool machine_has_slot(const SimGpu *gpu, unsigned slot)
{
    return slot == WHOLE_GPU ||
           (gpu->config.mig == MIG_ON && slot < MIG_SLOTS && gpu->config.mig_slots >> slot & 1);
}

Uuid machine_uuid(const SimGpu *gpu, unsigned slot)
{
    Uuid uuid;
    snprintf(uuid.text, sizeof uuid.text, "%s-5151a7ed-%04u-0000-%04u-%012u",
             slot == WHOLE_GPU ? "GPU" : "MIG", (unsigned)gpu->config.node,
             slot == WHOLE_GPU ? 0 : slot, gpu->index);
    return uuid;
}
