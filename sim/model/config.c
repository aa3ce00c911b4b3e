#include "model/config.h"

#include <math.h>

/* Linux hands out no pid above 4194304. */
enum { FIRST_FAKE_PID = 5000000 };

void config_init(Config *config)
{
    *config = (Config){
        .name = "GPU 40GB",
        .idle_w = 60,
        .memory_mib = 40960,
        .reserved_mib = 500,
        .clock_min_mhz = 210,
        .clock_max_mhz = 1410,
        .clock_step_mhz = 15,
        .cap_min_w = 100,
        .cap_max_w = 400,
        .cap_default_w = 400,
        .cap_w = 400,
        /* A real counter has run since the driver was loaded. */
        .counter_j = 1e6,
        .temperature_c = NAN,
        .fan_pct = 30,
        .memory_warmer_c = 6,
        /* Real instances leave holes in the numbering too. */
        .mig_slots = 1U << 0 | 1U << 2 | 1U << 5,
    };
}

uint32_t config_clock_count(const Config *config)
{
    return 1 + (uint32_t)((config->clock_max_mhz - config->clock_min_mhz) / config->clock_step_mhz);
}

uint32_t config_clock_mhz(const Config *config, uint32_t rank)
{
    return (uint32_t)(config->clock_max_mhz - rank * config->clock_step_mhz);
}

uint32_t config_snap_clock(const Config *config, double mhz)
{
    double rank = round((config->clock_max_mhz - mhz) / config->clock_step_mhz);
    return config_clock_mhz(config, (uint32_t)fmin(fmax(rank, 0), config_clock_count(config) - 1));
}

void config_add_fakes(Config *config, uint32_t count)
{
    for (; count > 0 && config->fake_count < MAX_FAKE_PROCESSES; count--) {
        uint32_t next = config->fake_count;
        config->fakes[next] = (Client){FIRST_FAKE_PID + next, LIST_COMPUTE, 100, 0};
        __atomic_store_n(&config->fake_count, next + 1, __ATOMIC_RELEASE);
    }
}
