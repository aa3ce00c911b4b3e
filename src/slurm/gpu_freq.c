#include "slurm/gpu_freq.h"

#include "base/clock.h"
#include "slurm/allocation.h"

static const double START_WITHIN_S = 120;

static bool await_start(Step *step, const char *option, GError **error)
{
    g_autoptr(GError) cause = NULL;
    double until_s = clock_now_s() + START_WITHIN_S;
    for (char *line; (line = step_read_line(step, until_s, &cause));) {
        bool ready = g_str_has_prefix(line, "ready ");
        g_free(line);
        if (ready)
            return true;
    }
    if (cause)
        return error_fail(error, "%s", cause->message);
    return error_fail(error, "'srun %s' did not start a step; --control guardian uses sudo instead",
                      option);
}

bool gpu_freq_set(GpuFreq *freq, double mhz, GError **error)
{
    if (freq->step && mhz == freq->mhz && step_is_alive(freq->step))
        return true;
    g_clear_pointer(&freq->step, step_free);
    if (!known(mhz))
        return true;
    /* Some versions ignore a clock that comes without one for the memory. Slurm does not put a
     * step's value into its environment, where a site's task prolog would look for it. */
    Label option = units_label("--gpu-freq=%g,memory=high", mhz);
    Label variable = units_label("SLURM_GPU_FREQ=%g,memory=high", mhz);
    g_autofree char *node = g_strconcat("--nodelist=", g_getenv("SLURMD_NODENAME"), NULL);
    /* A step inherits the job's request, which may be one task's share, or more than a node has. */
    if (freq->gpus == 0)
        freq->gpus = allocation_gpus_here();
    Label gpus = units_label("--gpus=%g", freq->gpus);
    char *options[] = {"--nodes=1", "--ntasks=1", "--job-name=gpugauge-clock",
                       node,        option.text,  freq->gpus > 0 ? gpus.text : NULL,
                       NULL};
    freq->mhz = mhz;
    freq->step = step_start(options, (char *[]){STEP_WAIT_COMMAND, NULL}, variable.text, error);
    if (freq->step && !await_start(freq->step, option.text, error))
        g_clear_pointer(&freq->step, step_free);
    return freq->step != NULL;
}
