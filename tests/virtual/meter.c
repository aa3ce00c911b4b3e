#include "meter.h"

#include "base/units.h"

#include <fcntl.h>
#include <unistd.h>

static const double STEP_S = 0.025;

/* `chosen` has the digits of their indices. */
static Moment sum_gpus(Machine *machine, const char *chosen)
{
    Moment sum = {0};
    for (; g_ascii_isdigit(*chosen); chosen++) {
        SimGpu *gpu = &machine->gpus[*chosen - '0'];
        sim_gpu_lock(gpu);
        Moment now = history_at(&gpu->history, sim_now_s());
        sim_gpu_unlock(gpu);
        sum.power_w += now.power_w;
        sum.energy_j += now.energy_j;
    }
    return sum;
}

void meter_follow(Machine *machine, char **words)
{
    g_assert(g_strv_length(words) == 6);
    const char *form = words[1], *chosen = words[2];
    double base_w = units_parse_number(words[3]), window_s = units_parse_number(words[4]);
    double began_s = sim_now_s(), fails_s = began_s + units_parse_number(words[5]);
    int fd = open(words[0], O_WRONLY | O_CLOEXEC);
    g_assert(fd >= 0);
    Moment first = sum_gpus(machine, chosen);
    g_autoptr(GArray) past_j = g_array_new(FALSE, FALSE, sizeof(double));
    guint window_steps = (guint)fmax(round(window_s / STEP_S), 1);
    for (;; sim_sleep(fmax(began_s + past_j->len * STEP_S - sim_now_s(), 0))) {
        double joules = sum_gpus(machine, chosen).energy_j - first.energy_j;
        g_array_append_val(past_j, joules);
        /* Before it began, the load was as it was then. */
        int oldest = (int)past_j->len - 1 - (int)window_steps;
        double oldest_j =
            oldest >= 0 ? g_array_index(past_j, double, oldest) : oldest * STEP_S * first.power_w;
        double mean_w = base_w + (joules - oldest_j) / (window_steps * STEP_S);
        double counter_j = joules + base_w * (sim_now_s() - began_s);
        double value = g_str_equal(form, "microwatts")    ? 1e6 * mean_w
                       : g_str_equal(form, "microjoules") ? 1e6 * counter_j
                                                          : counter_j;
        Label text = units_label("%-24.0f", is_above(sim_now_s(), fails_s) ? 0 : value);
        g_assert(pwrite(fd, text.text, strlen(text.text), 0) > 0);
    }
}
