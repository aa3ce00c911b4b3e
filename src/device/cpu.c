#include "device/cpu.h"

#include "base/clock.h"
#include "base/sysfile.h"

#include <string.h>

CpuTimes cpu_parse_times(const char *stat)
{
    /* The two fields after these, for guests, are already part of the first two. */
    enum { IDLE = 3, IOWAIT = 4, FIELDS = 8 };
    if (!g_str_has_prefix(stat, "cpu "))
        return (CpuTimes){NAN, NAN};
    CpuTimes times = {0, 0};
    const char *at = stat + strlen("cpu ");
    for (int field = 0; field < FIELDS; field++) {
        double ticks = 0;
        while (*at == ' ')
            at++;
        for (; *at >= '0' && *at <= '9'; at++)
            ticks = 10 * ticks + (*at - '0');
        times.total += ticks;
        if (field != IDLE && field != IOWAIT)
            times.busy += ticks;
    }
    return times;
}

void cpu_open(Cpu *cpu)
{
    *cpu =
        (Cpu){sysfile_open("/proc/stat"), sysfile_open("/proc/loadavg"), {NAN, NAN}, NAN, NAN, NAN};
    cpu_read(cpu);
}

void cpu_close(Cpu *cpu)
{
    sysfile_close(&cpu->stat_fd);
    sysfile_close(&cpu->loadavg_fd);
}

void cpu_read(Cpu *cpu)
{
    char stat[256];
    sysfile_read(cpu->stat_fd, stat, sizeof stat);
    CpuTimes now = cpu_parse_times(stat);
    /* The kernel counts in steps of 10 ms, so a short interval may show no time at all. */
    double elapsed = now.total - cpu->last.total;
    cpu->usage_pct = elapsed > 0 ? CLAMP(100 * (now.busy - cpu->last.busy) / elapsed, 0, 100) : NAN;
    cpu->last = now;
    /* The kernel renews the load only every five seconds. */
    double now_s = clock_now_s();
    if (!(now_s - cpu->load_read_s < 1)) {
        cpu->load_avg = sysfile_number(cpu->loadavg_fd);
        cpu->load_read_s = now_s;
    }
}
