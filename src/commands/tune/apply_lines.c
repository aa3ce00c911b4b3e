#include "commands/tune/apply_lines.h"

#include "base/text.h"

GPtrArray *apply_lines(const Tune *tune, const char *flags)
{
    GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);
    if (tune->result.verdict != TUNER_SAVES)
        return lines;
    bool by_clock = tune->knob == KNOB_CLOCK;
    double value = tune->result.setting;
    g_autofree char *command = text_shell_words(tune->run.job.argv);
    g_ptr_array_add(lines, g_strdup_printf("gpugauge run%s --%s %g -- %s", flags,
                                           by_clock ? "clock" : "power-cap", value, command));
    g_autoptr(GString) nvidia = g_string_new("");
    for (guint i = 0; i < tune->gpus->len; i++) {
        const GpuSummary *gpu = &g_array_index(tune->gpus, GpuSummary, i);
        if (gpu->is_nvidia)
            g_string_append_printf(nvidia, "%s%s", nvidia->len ? "," : "", gpu->identity.uuid);
    }
    if (nvidia->len > 0)
        g_ptr_array_add(
            lines, by_clock ? g_strdup_printf("sudo nvidia-smi -i %s -lgc %g,%g", nvidia->str,
                                              tune->floor_mhz, value)
                            : g_strdup_printf("sudo nvidia-smi -i %s -pl %g", nvidia->str, value));
    /* Some versions of Slurm ignore a clock that comes without one for the memory. */
    if (by_clock)
        g_ptr_array_add(lines,
                        g_strdup_printf("srun --gpu-freq=%g,memory=high %s", value, command));
    return lines;
}
