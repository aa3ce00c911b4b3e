/* The least that a monitor with one worker thread must do: sleep, make the calls that `monitor`
 * makes, read /proc/stat and /proc/loadavg, and write once. It formats nothing.
 * With "tune" it makes the calls of a settled `tune --live`, and touches no file.
 * Usage: bare-loop TICKS FILE|tune */
#include "device/nvml_api.h"

#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_GPUS = 16, ROW_BYTES = 230, TICK_NS = 100000000, SECOND_NS = 1000000000 };
enum { LIST_EVERY_TICKS = 40 };

static NvmlApi api;
static NvmlDevice devices[MOST_GPUS];
static uint32_t device_count;
static NvmlGpmSample samples[MOST_GPUS][2];
static sem_t answered;
static bool is_tuner;

static void read_energy(NvmlDevice device)
{
    api.fields(device, 2,
               (NvmlField[]){{.id = NVML_FIELD_INSTANT_POWER}, {.id = NVML_FIELD_MEAN_POWER}});
    api.energy(device, &(uint64_t){0});
}

static void read_activity(uint32_t i, unsigned turn)
{
    static NvmlGpmQuery query = {NVML_GPM_VERSION, 8,
                                 .metrics = {{.id = NVML_GPM_GRAPHICS},
                                             {.id = NVML_GPM_SM},
                                             {.id = NVML_GPM_INTEGER},
                                             {.id = NVML_GPM_TENSOR},
                                             {.id = NVML_GPM_DRAM},
                                             {.id = NVML_GPM_FP64},
                                             {.id = NVML_GPM_FP32},
                                             {.id = NVML_GPM_FP16}}};
    query.earlier = samples[i][!turn];
    query.later = samples[i][turn];
    api.gpm_sample(devices[i], query.later);
    api.gpm_metrics(&query);
}

static void read_device(uint32_t i, unsigned tick)
{
    NvmlDevice device = devices[i];
    uint32_t small;
    uint64_t large, entries[64];
    read_energy(device);
    api.memory_v2(device, &(NvmlMemoryV2){.version = NVML_STRUCT_VERSION(NvmlMemoryV2, 2)});
    api.utilization(device, &(NvmlUtilization){0});
    if (!is_tuner)
        api.temperature(device, 0, &small);
    NvmlClock last = is_tuner ? NVML_CLOCK_GRAPHICS : NVML_CLOCK_MEMORY;
    for (NvmlClock clock = NVML_CLOCK_GRAPHICS; clock <= last; clock++)
        api.clock(device, clock, &small);
    api.event_reasons(device, &large);
    if (is_tuner && tick % 2 == 0)
        read_activity(i, tick / 2 % 2);
    for (NvmlList list = 0; tick % LIST_EVERY_TICKS == 0 && list < NVML_LIST_COUNT; list++)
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
            read_device(i, tick);
        sem_post(&answered);
        if (!is_tuner)
            continue;
        nanosleep(&(struct timespec){0, TICK_NS / 2}, NULL);
        for (uint32_t i = 0; i < device_count; i++)
            read_energy(devices[i]);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc != 3 || !nvml_api_load(&api, NULL) || api.init() || api.count(&device_count))
        return 2;
    is_tuner = strcmp(argv[2], "tune") == 0;
    for (uint32_t i = 0; i < device_count; i++) {
        api.handle(i, &devices[i]);
        api.gpm_new(&samples[i][0]);
        api.gpm_new(&samples[i][1]);
    }
    int stat = open("/proc/stat", O_RDONLY), loadavg = open("/proc/loadavg", O_RDONLY);
    int log = is_tuner ? -1 : open(argv[2], O_WRONLY | O_CREAT | O_APPEND, 0666);
    sem_init(&answered, 0, 0);
    pthread_create(&(pthread_t){0}, NULL, work, NULL);

    static char buffer[MOST_GPUS * ROW_BYTES];
    for (long ticks = strtol(argv[1], NULL, 10); ticks > 0; ticks--) {
        sem_wait(&answered);
        if (is_tuner)
            continue;
        if (pread(stat, buffer, 255, 0) < 0 || pread(loadavg, buffer, 63, 0) < 0 ||
            write(log, buffer, device_count * ROW_BYTES) < 0)
            return 1;
    }
    return 0;
}
