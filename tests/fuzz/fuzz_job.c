/* What comes with a job: its environment and --gpus, its cgroups, and a line of its output. */
#include "device/select.h"
#include "fuzz.h"
#include "job/user_metric.h"
#include "process/home.h"

static Gpu cards[] = {
    {0, &NVML_BACKEND, .info = {"GPU-8f2a-01", "0000:0c:00.0", "A", 0}},
    {1, &NVML_BACKEND,
     .info = {"GPU-8f2b-02", "0001:0c:00.0", "B", 1, .mig = true, .mig_uuids = {"MIG-77aa"}}},
    {2, &NVML_BACKEND, .info = {"", "", "A", 2}},
    {3, &AMDGPU_BACKEND,
     .info = {"GPU-4e1d", "0000:83:00.0", "C", 0, .rocm_devices = 2,
              .rocm_uuids = {"GPU-4e1e", ""}}},
    {4, &INTEL_BACKEND, .info = {"0000:00:02.0", "0000:00:02.0", "D", 0, .in_package = true}},
    {5, &INTEL_BACKEND, .info = {"0000:03:00.0", "0000:03:00.0", "E", 1}},
};

static void check_each_once_in_order(const GPtrArray *list)
{
    for (guint i = 1; i < list->len; i++)
        g_assert_cmpint(((Gpu *)list->pdata[i - 1])->index, <, ((Gpu *)list->pdata[i])->index);
}

static void check_choice(char **environment)
{
    g_autoptr(GPtrArray) all = g_ptr_array_new();
    for (size_t i = 0; i < G_N_ELEMENTS(cards); i++)
        g_ptr_array_add(all, &cards[i]);
    Gpus gpus = {.all = all};
    g_autoptr(GPtrArray) visible = select_visible(&gpus, environment);
    check_each_once_in_order(visible);

    GError *error = NULL;
    g_autoptr(GPtrArray) named = select_named(&gpus, fuzz_option(environment, "--gpus"), &error);
    if (!fuzz_outcome(named, &error))
        return;
    g_assert_cmpuint(named->len, >, 0);
    check_each_once_in_order(named);
}

/* These become labels of series. */
static void check_home(const char *cgroups)
{
    ProcessHome home = process_home_parse(cgroups);
    g_assert_cmpuint(strspn(home.slurm_job, "s" G_CSET_A_2_Z G_CSET_DIGITS), ==,
                     strlen(home.slurm_job));
    g_assert_cmpuint(strspn(home.container, "0123456789abcdef"), ==, strlen(home.container));
}

static void check_figures(const char *bytes)
{
    g_autoptr(UserMetrics) figures = user_metrics_new(
        (char *[]){"rate=(\\S+) images|rate: (.*)", "any=[-+.,0-9e]+", NULL}, NULL);
    g_autofree char *line = g_utf8_make_valid(bytes, -1);
    user_metrics_read(figures, &(Lines){line, strlen(line), false});
    for (guint i = 0; i < figures->all->len; i++) {
        const UserMetric *figure = figures->all->pdata[i];
        g_assert_false(isinf(figure->value) || (known(figure->value) && figure->rejected));
    }
}

void fuzz_one(Slice input)
{
    g_auto(GStrv) environment = fuzz_lines(&input);
    g_autofree char *cgroups = fuzz_text(&input);
    g_autofree char *output = fuzz_text(&input);
    check_choice(environment);
    check_home(cgroups);
    check_figures(output);
}
