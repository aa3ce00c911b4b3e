#include "process/cpu_model.h"

#include "base/sysfile.h"

#include <string.h>

enum { IMPLEMENTER_ARM = 0x41 };

static char *arm_core_name(unsigned implementer, unsigned part)
{
    static const struct {
        unsigned part;
        const char *name;
    } CORES[] = {{0xd0c, "Neoverse-N1"}, {0xd40, "Neoverse-V1"}, {0xd42, "Cortex-A78AE"},
                 {0xd49, "Neoverse-N2"}, {0xd4f, "Neoverse-V2"}, {0xd84, "Neoverse-V3"},
                 {0xd85, "Cortex-X925"}, {0xd87, "Cortex-A725"}};
    for (size_t i = 0; implementer == IMPLEMENTER_ARM && i < G_N_ELEMENTS(CORES); i++)
        if (CORES[i].part == part)
            return g_strdup(CORES[i].name);
    return g_strdup_printf("Arm implementer 0x%02x part 0x%03x", implementer, part);
}

/* Arm's kernel gives each core's numbers and no name, and one chip may have several kinds of core.
 */
static char *arm_cores(const char *cpuinfo)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    g_auto(GStrv) lines = g_strsplit(cpuinfo, "\n", -1);
    unsigned implementer = 0;
    for (char **line = lines; *line; line++) {
        const char *colon = strchr(*line, ':');
        unsigned number = colon ? (unsigned)g_ascii_strtoull(colon + 1, NULL, 16) : 0;
        if (g_str_has_prefix(*line, "CPU implementer"))
            implementer = number;
        if (!g_str_has_prefix(*line, "CPU part"))
            continue;
        g_autofree char *name = arm_core_name(implementer, number);
        if (!g_ptr_array_find_with_equal_func(names, name, g_str_equal, NULL))
            g_ptr_array_add(names, g_steal_pointer(&name));
    }
    g_ptr_array_add(names, NULL);
    return *names->pdata ? g_strjoinv(" + ", (char **)names->pdata) : NULL;
}

char *cpu_model_parse(const char *cpuinfo)
{
    char *cores = arm_cores(cpuinfo);
    if (cores)
        return cores;
    const char *line = strstr(cpuinfo, "model name");
    const char *name = line ? strstr(line, ": ") : NULL;
    return name ? g_strndup(name + 2, strcspn(name + 2, "\n")) : NULL;
}

char *cpu_model(void)
{
    g_autofree char *cpuinfo = sysfile_text("/proc/cpuinfo");
    return cpu_model_parse(cpuinfo ?: "");
}
