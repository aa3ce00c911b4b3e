#include "commands/nodes/site_rules.h"

#include <string.h>

/* What the rules make of one node, or else the error. */
static char *outcome(const char *text)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(SiteRules) rules = site_rules_parse(text, strlen(text), "f", &error);
    if (!rules)
        return g_strdup(error->message);
    NodeGpu gpu = {"tesla_v100", "tesla_v100", "V100", .count = 2, .memory_gb = NAN};
    Node node = {"g07",       "idle+drain",         "gpu,long",   .cpus = 40,
                 .cores = 20, .memory_mib = 384000, .gpus = &gpu, .gpu_kinds = 1};
    if (!site_rules_apply(rules, &node, "ib,Skylake"))
        return g_strdup("hidden");
    return g_strdup_printf("%s/%s/%s", node.system ?: "", gpu.label,
                           units_fixed(gpu.memory_gb, 0, "").text);
}

static void test_rules(void)
{
    static const char *const CASES[][2] = {
        {"", "/V100/-"},
        {"* -> system=A\nname=g0? -> system=B\nname=c* -> system=C", "B/V100/-"},
        {"partition=long feature=skylake state=drain cores=20 -> system=A", "A/V100/-"},
        {"partition=lon -> hide\ngpu=none -> hide\ncpus=20 -> hide", "/V100/-"},
        {"memory=375GB memory=384000 memory=384000MB -> hide", "hidden"},
        {"\xef\xbb\xbf# ours\r\n\r\n\tGPU = V100  Cpus = 36, 40->GPU_Memory = 32 gb # new\r\n",
         "/V100/32"},
        {"-> system=\"Old #1, east\", gpu='V 100'\r", "Old #1, east/V 100/-"},
        {"gpu=v100 -> gpu=T4\ngpu=t4 -> hide", "/T4/16"},
        {"* -> gpu-memory=20\n* -> gpu=T4", "/T4/20"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autofree char *found = outcome(CASES[i][0]);
        g_assert_cmpstr(found, ==, CASES[i][1]);
    }
}

static void test_errors(void)
{
    static const char *const CASES[][2] = {
        {"\r\n# x\r\ncolour=red -> hide", "f:3: 'colour' is not a condition"},
        {"* -> name=x", "f:1: 'name' is not a setting"},
        {"* -> system=Big Iron", "f:1: 'Iron' is not a setting"},
        {"gpu=a100", "f:1: the rule sets nothing"},
        {"gpu= -> hide", "f:1: 'gpu' needs"},
        {"cpus=many -> hide", "f:1: 'cpus' needs"},
        {"memory=2,000,000 -> hide", "f:1: 'memory' needs"},
        {"* -> gpu-memory=1.5GB", "f:1: 'gpu-memory' needs"},
        {"* -> system=\"open", "f:1: 'system' needs"},
        {"* -> hide=no", "f:1: cannot read '=no'"},
        {"\n* -> system=\xe9", "f:2: this is not UTF-8"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autofree char *found = outcome(CASES[i][0]);
        g_test_message("%s", found);
        g_assert_true(g_str_has_prefix(found, CASES[i][1]));
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/site_rules/rules", test_rules);
    g_test_add_func("/site_rules/errors", test_errors);
    return g_test_run();
}
