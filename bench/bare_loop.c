/* The least that a monitor with one worker thread must do: sleep, make the calls that `monitor`
 * makes, read /proc/stat and /proc/loadavg, and write once. It formats nothing.
 * Usage: bare-loop TICKS FILE */
#include "device/nvml_api.h"

#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_GPUS = 16, ROW_BYTES = 230, TICK_NS = 100000000, SECOND_NS = 1000000000 };
enum { LIST_EVERY_TICKS = 40 };

static NvmlApi api;
static NvmlDevice devices[MOST_GPUS];
static uint32_t device_count;
static sem_t answered;

static void read_device(NvmlDevice device, bool lists)
{
    uint32_t small;
    uint64_t large, entries[64];
    api.fields(device, 2,
               (NvmlField[]){{.id = NVML_FIELD_INSTANT_POWER}, {.id = NVML_FIELD_MEAN_POWER}});
    api.energy(device, &large);
    api.memory_v2(device, &(NvmlMemoryV2){.version = NVML_STRUCT_VERSION(NvmlMemoryV2, 2)});
    api.utilization(device, &(NvmlUtilization){0});
    api.temperature(device, 0, &small);
    for (NvmlClock clock = NVML_CLOCK_GRAPHICS; clock <= NVML_CLOCK_MEMORY; clock++)
        api.clock(device, clock, &small);
    api.event_reasons(device, &large);
    for (NvmlList list = 0; lists && list < NVML_LIST_COUNT; list++)
        api.processes[list].list(device, &(uint32_t){16}, entries);
}

static void *work(G_GNUC_UNUSED void *unused)
{
    struct timespec due;
    clock_gettime(CLOCK_MONOTONIC, &due);
    for (unsigned tick = 0;; tick++) {
        due.tv_sec += (due.tv_nsec + TICK_NS) / SECOND_NS;
        due.tv_nsec = (due.tv_nsec + TICK_NS) % SECOND_NS;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
        for (uint32_t i = 0; i < device_count; i++)
            read_device(devices[i], tick % LIST_EVERY_TICKS == 0);
        sem_post(&answered);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc != 3 || !nvml_api_load(&api, NULL) || api.init() || api.count(&device_count))
        return 2;
    for (uint32_t i = 0; i < device_count; i++)
        api.handle(i, &devices[i]);
    int stat = open("/proc/stat", O_RDONLY), loadavg = open("/proc/loadavg", O_RDONLY);
    int log = open(argv[2], O_WRONLY | O_CREAT | O_APPEND, 0666);
    sem_init(&answered, 0, 0);
    pthread_create(&(pthread_t){0}, NULL, work, NULL);

    static char buffer[MOST_GPUS * ROW_BYTES];
    for (long ticks = strtol(argv[1], NULL, 10); ticks > 0; ticks--) {
        sem_wait(&answered);
        if (pread(stat, buffer, 255, 0) < 0 || pread(loadavg, buffer, 63, 0) < 0 ||
            write(log, buffer, device_count * ROW_BYTES) < 0)
            return 1;
    }
    return 0;
}
