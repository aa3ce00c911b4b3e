#include "process/cpu_model.h"

#include <glib.h>

#define CORE(implementer, part)                                                                  \
    "processor\t: 0\nBogoMIPS\t: 2000.00\nFeatures\t: fp asimd\nCPU implementer\t: " implementer \
    "\nCPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: " part "\nCPU revision\t: 0\n\n"

static void test_names(void)
{
    static const char *const CASES[][2] = {
        {"model\t\t: 143\nmodel name\t: Intel(R) Xeon(R) 8480+\nstepping\t: 8\n",
         "Intel(R) Xeon(R) 8480+"},
        {CORE("0x41", "0xd4f") CORE("0x41", "0xd4f"), "Neoverse-V2"},
        {CORE("0x41", "0xd87") CORE("0x41", "0xd85") CORE("0x41", "0xd87"),
         "Cortex-A725 + Cortex-X925"},
        {"model name\t: ARMv8 Processor rev 1 (v8l)\n" CORE("0x41", "0xd42"), "Cortex-A78AE"},
        {CORE("0x46", "0x001"), "Arm implementer 0x46 part 0x001"},
        {"", NULL},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autofree char *name = cpu_model_parse(CASES[i][0]);
        g_assert_cmpstr(name, ==, CASES[i][1]);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/cpu-model/names", test_names);
    return g_test_run();
}
