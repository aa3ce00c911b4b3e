#include "process/proc.h"

#include <glib.h>

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void test_cgroups(void)
{
    static const char *const CASES[][3] = {
        {"0::/system.slice/slurmstepd.scope/job_4711/step_0/user/task_0", "4711", ""},
        {"9:cpuset:/\n4:devices:/slurm_n1/uid_1000/job_12\n0::/init.scope", "12", ""},
        {"0::/system.slice/docker-" ID ".scope", "", "0123456789ab"},
        {"0::/kubepods/burstable/pod1d2e-44/" ID, "", "0123456789ab"},
        {"0::/user.slice/job_5/session-2.scope", "", ""},
        {"0::/slurm/job_5x", "", ""},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        ProcessHome home = process_home_parse(CASES[i][0]);
        g_assert_cmpstr(home.slurm_job, ==, CASES[i][1]);
        g_assert_cmpstr(home.container, ==, CASES[i][2]);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/process-home/cgroups", test_cgroups);
    return g_test_run();
}
