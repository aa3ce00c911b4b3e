/* How busy the host's processors are. */
#pragma once

#include "base/units.h"

typedef struct {
    double busy, total;
} CpuTimes;

typedef struct {
    int stat_fd, loadavg_fd;
    CpuTimes last;
    double usage_pct; /* all time that was not idle or waiting for I/O, since the read before */
    double load_avg;  /* over one minute */
    double load_read_s;
} Cpu;

void cpu_open(Cpu *cpu);
void cpu_close(Cpu *cpu);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Cpu, cpu_close)

void cpu_read(Cpu *cpu);

/* From the first line of /proc/stat; unknown if it is not that. */
CpuTimes cpu_parse_times(const char *stat);
