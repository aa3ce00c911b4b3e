#include "commands/doctor/energy.h"

#include "results/checklist.h"

void examine_energy(GPtrArray *findings, const char *subject, const Gpu *gpu, Energy energy)
{
    const char *sensor = gpu->info.power_lag.window_s < 1 && !gpu->info.has_mean_power
                             ? "instant power"
                             : "its mean power";
    /* Only a sensor that sees all the time can vouch for the counter. */
    bool is_checked = known(gpu->reading.value[METRIC_POWER]) &&
                      (gpu->info.has_mean_power || gpu->info.power_unseen == 0);
    if (energy.source == ENERGY_UNKNOWN)
        checklist_add(findings, subject, VERDICT_LIMITED, NULL, "energy cannot be measured");
    else if (energy.source == ENERGY_COUNTER)
        checklist_add(findings, subject, VERDICT_OK, NULL, "energy from its counter%s",
                      is_checked ? ", which agrees with its power" : "");
    else
        checklist_add(findings, subject, VERDICT_OK, NULL, "energy by integrating %s; %s", sensor,
                      energy.counter_rejected ? "its counter is stuck or disagrees"
                                              : "it has no counter");
}

void examine_meters(GPtrArray *findings, const Meters *meters)
{
    g_autoptr(GString) names = g_string_new("");
    for (guint i = 0; i < meters->all->len; i++) {
        const Meter *meter = meters->all->pdata[i];
        if (meter->counted)
            g_string_append_printf(names, "%s%s", names->len ? ", " : "", meter->name);
    }
    if (meters->covers)
        checklist_add(findings, "Host", VERDICT_OK, NULL, "energy of the %s: %s", meters->covers,
                      names->str);
    if (meters->problem)
        checklist_add(findings, "Host", VERDICT_LIMITED, meters->fix, "%s", meters->problem);
    else if (!meters->covers)
        checklist_add(
            findings, "Host", VERDICT_ABSENT,
            "On a physical machine try 'sudo modprobe intel_rapl_msr', also for AMD CPUs.",
            "no RAPL, Cray or ACPI meter, so host energy is unknown");
}
