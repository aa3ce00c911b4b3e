#include "commands/nodes/gres.h"
#include "commands/nodes/node.h"

static void test_entries(void)
{
    static const char *const CASES[][2] = {
        {"(null)", ""},
        {"gpu", "gpu//1/ "},
        {"gpu:k80", "gpu/k80/1/ "},
        {"gpu:3090:2", "gpu/3090/2/ "},
        {"gpu:l4:3(S:1,3),mps:2K", "gpu/l4/3/S:1,3 mps//2048/ "},
        {"gpu:(null):2(IDX:0,5)", "gpu//2/IDX:0,5 "},
        {"vram:no_consume:1M,,", "vram//1048576/ "},
        {"gpu:h200_4g.71gb:2", "gpu/h200_4g.71gb/2/ "},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autoptr(GString) found = g_string_new(NULL);
        const char *list = CASES[i][0];
        for (Gres gres; gres_next(&list, &gres);)
            g_string_append_printf(found, "%.*s/%.*s/%.0f/%.*s ", (int)gres.name.length,
                                   gres.name.at, (int)gres.type.length, gres.type.at, gres.count,
                                   (int)gres.detail.length, gres.detail.at);
        g_assert_cmpstr(found->str, ==, CASES[i][1]);
    }
}

static void test_tres(void)
{
    g_assert_cmpfloat(gres_in_tres("cpu=4,gres/gpu:l4=1", "gpu", NULL), ==, 1);
    g_assert_cmpfloat(gres_in_tres("gres/gpu:l4=1,gres/gpu=1", "gpu", NULL), ==, 1);
    g_assert_cmpfloat(gres_in_tres("gres/gpu:l4=1,gres/gpu:t4=2", "gpu", NULL), ==, 3);
    g_assert_cmpfloat(gres_in_tres("gres/gpu=3,gres/gpu:t4=2", "gpu", "t4"), ==, 2);
    g_assert_false(known(gres_in_tres("cpu=4,gres/gpumem=9", "gpu", NULL)));
}

/* Gres, features, and then each kind's label, memory and count. The host has 32 GB. */
static const char *const HARDWARE[][3] = {
    {"gpumem:16G,gpu_mem:9,gpu:0", "a100", ""},
    {"gpu:a100:2(S:0),gpu:a100:2(S:1)", "", "A100/-/4 "},
    {"gpu:nvidia_h100-sxm5-94gb:1", "gpu-80gb", "H100/94/1 "},
    {"gpu:2", "icelake,a100,mem-1tb,g256,512gb", "A100/-/2 "},
    {"gpu:2", "a100,v100", "?/-/2 "},
    {"gpu:2", "GPU_SKU:V100,GPU_MEM:16GB", "V100/16/2 "},
    {"gpu:2", "gpuv100,gpu32gb", "V100/32/2 "},
    {"gpu:tesla:2", "p100", "P100/-/2 "},
    {"gpu:a100:2", "40gb", "A100/40/2 "},
    {"gpu:a100:2", "mem-80gb", "A100/-/2 "},
    {"gpu:a100:2", "gpu-40gb,gpu-80gb", "A100/-/2 "},
    {"gpu:v100:2", "32gb", "V100/-/2 "},
    {"gpu:2", "48gb", "?/-/2 "},
    {"gpu:a10g:1", "", "A10G/24/1 "},
    {"gpu:a40_8q:1", "a40", "a40_8q/-/1 "},
    {"gpu:rtx2080:1", "", "RTX2080/-/1 "},
    {"gpu:rtx_a6000:1", "", "A6000/48/1 "},
    {"gpu:2,gpu_mem:no_consume:12200", "", "?/12/2 "},
    {"gpu:a100:4,gpumem:160G", "", "A100/-/4 "},
    {"gpu:v100:1,gpu:a100:3,vram:no_consume:32G", "gpu-32gb,a100_40g", "A100/40/3 V100/-/1 "},
    {"gpu:a30_1g.6gb:4,gpu:a30:1", "", "A30/24/1 a30_1g.6gb/6/4 MIG "},
    {"gpu:nvidia_gh200_480gb:1", "", "GH200/96/1 "},
    {"gpu:nvidia_gh200_120gb:4", "", "GH200/96/4 "},
    {"gpu:nvidia_gh200_144g_hbm3e:2", "", "GH200/144/2 "},
    {"gpu:gh200_96gb_480gb:1", "", "GH200/96/1 "},
    {"gpu:gh200_480gb_hbm3e:1", "", "GH200/-/1 "},
    {"gpu:gh200_480gb:1", "gpu-144gb", "GH200/144/1 "},
    {"gpu:gh200-624gb:1", "", "GH200/-/1 "},
    {"gpu:gh200:1", "", "GH200/-/1 "},
    {"gpu:gh200:1", "GPU_MEM:480GB", "GH200/-/1 "},
    {"gpu:gh200:1,gpumem:no_consume:480G", "", "GH200/-/1 "},
    {"gpu:1", "GH200_480GB", "GH200/96/1 "},
    {"gpu:nvidia_480gb:1", "gh200", "GH200/-/1 "},
    {"gpu:grace_hopper_480gb:1", "", "grace_hopper_480gb/-/1 "},
    {"gpu:gb200_480gb:4", "", "GB200/-/4 "},
    {"gpu:nvidia_gh200_480gb_1g.12gb:7", "", "nvidia_gh200_480gb_1g.12gb/12/7 MIG "},
    {"gpu:h100_480gb:1", "", "H100/-/1 "},
    {"gpu:mi300a_512gb:4", "", "MI300A/128/4 "},
    {"gpu:a100:8", "gpu_mem_640gb", "A100/-/8 "},
    {"gpu:rtx4090_48gb:2", "", "RTX4090/48/2 "},
    {"gpu:a30_mig:4", "gpu-24gb", "a30_mig/-/4 MIG "},
};

static void test_hardware(void)
{
    g_autoptr(GStringChunk) text = g_string_chunk_new(64);
    for (size_t i = 0; i < G_N_ELEMENTS(HARDWARE); i++) {
        NodeRecord record = {
            .gres = HARDWARE[i][0], .features = HARDWARE[i][1], .memory_mib = 32e3};
        Node node = {0};
        node_gpus_describe(&node, &record, text);
        g_autoptr(GString) found = g_string_new(NULL);
        for (unsigned kind = 0; kind < node.gpu_kinds; kind++) {
            const NodeGpu *gpu = &node.gpus[kind];
            g_string_append_printf(found, "%s/%s/%.0f %s", gpu->label ?: "?",
                                   units_fixed(gpu->memory_gb, 0, "").text, gpu->count,
                                   gpu->mig ? "MIG " : "");
        }
        g_free(node.gpus);
        g_assert_cmpstr(found->str, ==, HARDWARE[i][2]);
    }
}

/* State, Gres, GresUsed, CfgTRES, AllocTRES, and then each kind's GPUs in use and free. */
static const char *const USE[][6] = {
    {"mixed", "gpu:4", "gpu:a100:3(IDX:0,2-3)", "", "cpu=1", "3/1 "},
    {"mixed", "gpu:l4:2,gpu:t4:2", "gpu:l4:0,gpu:t4:2", "", "cpu=1", "0/2 2/0 "},
    {"mixed", "gpu:l4:2,gpu:t4:2", "gpu:a100:1", "", "cpu=1", "-/- -/- "},
    {"mixed", "gpu:l4:2,gpu:t4:2", NULL, "gres/gpu=4", "gres/gpu=1", "-/- -/- "},
    {"mixed", "gpu:l4:2,gpu:t4:2", NULL, "gres/gpu:l4=2", "gres/gpu:t4=1", "0/2 1/1 "},
    {"mixed", "gpu:4", NULL, "gres/gpu=4", "cpu=1", "0/4 "},
    {"mixed", "gpu:4", "N/A", "cpu=8", "cpu=1", "-/- "},
    {"idle", "gpu:4", NULL, "cpu=8", "", "0/4 "},
    {"mixed+drain", "gpu:4", "gpu:1", "", "cpu=1", "1/0 "},
    {"idle+completing", "gpu:4", "gpu:0", "", "", "0/0 "},
    {"unknown", "gpu:4", "gpu:0", "", "", "0/0 "},
    {"idle%", "gpu:4", "gpu:0", "", "", "0/0 "},
    {"reboot", "gpu:4", "gpu:0", "", "", "0/0 "},
    {"mixed+reboot_requested", "gpu:4", "gpu:1", "", "cpu=1", "1/3 "},
    {"idle*", "gpu:4", "gpu:0", "", "", "0/0 "},
    {"idle+cloud+powered_down", "gpu:4", "gpu:0", "", "", "0/4 "},
    {"mixed", "gpu:4,shard:40", "gpu:1,shard:12(0/10,10/10,2/10,0/10)", "", "cpu=1", "3/1 "},
    {"mixed", "gpu:4,shard:40", "gpu:0,shard:12(IDX:N/A)", "", "cpu=1", "-/- "},
    {"mixed", "gpu:4,shard:40", NULL, "gres/gpu=4", "cpu=1", "-/- "},
};

static void test_use(void)
{
    g_autoptr(GStringChunk) text = g_string_chunk_new(64);
    for (size_t i = 0; i < G_N_ELEMENTS(USE); i++) {
        const char *const *row = USE[i];
        NodeRecord record = {"n", row[0], row[1], "", "", row[2], row[3], row[4],
                             1,   1,      1,      1,  1,  0,      0,      false};
        Node node = {0};
        node_gpus_describe(&node, &record, text);
        node_count_use(&node, &record);
        g_autoptr(GString) found = g_string_new(NULL);
        for (unsigned kind = 0; kind < node.gpu_kinds; kind++)
            g_string_append_printf(found, "%s/%s ", units_fixed(node.gpus[kind].used, 0, "").text,
                                   units_fixed(node.gpus[kind].free, 0, "").text);
        g_free(node.gpus);
        g_assert_cmpstr(found->str, ==, row[5]);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/gres/entries", test_entries);
    g_test_add_func("/gres/tres", test_tres);
    g_test_add_func("/gres/hardware", test_hardware);
    g_test_add_func("/gres/use", test_use);
    return g_test_run();
}
