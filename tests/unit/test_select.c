#include "device/select.h"

/* Three like NVIDIA GPUs, the last one split by MIG, and two AMD ones that ROCm numbers backwards.
 */
static Gpu machine[] = {
    {0, &NVML_BACKEND, .info = {"GPU-aaaa-1", "0000:07:00.0", "A100", 0}},
    {1, &NVML_BACKEND, .info = {"GPU-aaaa-2", "0000:0c:00.0", "A100", 1}},
    {2, &NVML_BACKEND,
     .info = {"GPU-bbbb-3", "000f:01:00.0", "A100", 2, .mig = true, .mig_uuids = {"MIG-cccc"}}},
    {3, &AMDGPU_BACKEND, .info = {"", "0000:43:00.0", "MI210", 1}},
    {4, &AMDGPU_BACKEND, .info = {"GPU-946d", "0000:63:00.0", "MI210", 0}},
};
static Gpus gpus;

static void assert_indices(GPtrArray *list, const char *expected)
{
    char indices[G_N_ELEMENTS(machine) + 1] = "";
    for (guint i = 0; i < list->len; i++)
        indices[i] = (char)('0' + ((const Gpu *)list->pdata[i])->index);
    g_ptr_array_unref(list);
    g_assert_cmpstr(indices, ==, expected);
}

static void assert_visible(const char *variables, const char *expected)
{
    g_test_message("%s", variables);
    g_auto(GStrv) environment = g_strsplit(variables, " ", -1);
    assert_indices(select_visible(&gpus, environment), expected);
}

static void test_named(void)
{
    assert_indices(select_named(&gpus, NULL, NULL), "01234");
    assert_indices(select_named(&gpus, "3, 0,3", NULL), "03");
    assert_indices(select_named(&gpus, "gpu-AAAA-2,MIG-cc", NULL), "12");
    assert_indices(select_named(&gpus, "00000000:0C:00.0,43:00.0,0000000F:01:00.0", NULL), "123");
    const char *const BAD[] = {"", "5", "0,", "GPU-", "GPU-aaaa", "GPU-dead", "01:00.0", "-1"};
    for (size_t i = 0; i < G_N_ELEMENTS(BAD); i++)
        g_assert_null(select_named(&gpus, BAD[i], NULL));
}

static void test_visible(void)
{
    assert_visible("A=1", "01234");
    assert_visible("CUDA_VISIBLE_DEVICES=2,0", "0234");
    assert_visible("CUDA_VISIBLE_DEVICES=", "34");
    assert_visible("CUDA_VISIBLE_DEVICES=1,1", "34");
    assert_visible("CUDA_VISIBLE_DEVICES=0,-1,1", "034");
    assert_visible("CUDA_VISIBLE_DEVICES=GPU-bb", "234");
    assert_visible("CUDA_VISIBLE_DEVICES=MIG-cccc", "234");
    assert_visible("CUDA_VISIBLE_DEVICES=MIG-unlisted", "234");
    assert_visible("CUDA_VISIBLE_DEVICES=MIG-GPU-bbbb-3/1/0", "234");
    assert_visible("ROCR_VISIBLE_DEVICES=0", "0124");
    assert_visible("ROCR_VISIBLE_DEVICES=GPU-946d", "0124");
    assert_visible("ROCR_VISIBLE_DEVICES=1,0 HIP_VISIBLE_DEVICES=0", "0123");
    assert_visible("ROCR_VISIBLE_DEVICES=0,0,1", "0124");
    assert_visible("HIP_VISIBLE_DEVICES=0,0,1", "01234");
    assert_visible("ROCR_VISIBLE_DEVICES=1 GPU_DEVICE_ORDINAL=1", "0123");
}

static void test_unlike_gpus_have_no_known_cuda_order(void)
{
    g_strlcpy(machine[0].info.name, "P100", sizeof machine[0].info.name);
    assert_visible("CUDA_VISIBLE_DEVICES=0", "01234");
    assert_visible("CUDA_VISIBLE_DEVICES=0 CUDA_DEVICE_ORDER=PCI_BUS_ID", "034");
    g_strlcpy(machine[0].info.name, "A100", sizeof machine[0].info.name);
}

int main(int argc, char **argv)
{
    gpus.all = g_ptr_array_new();
    for (size_t i = 0; i < G_N_ELEMENTS(machine); i++)
        g_ptr_array_add(gpus.all, &machine[i]);
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/select/named", test_named);
    g_test_add_func("/select/visible", test_visible);
    g_test_add_func("/select/unlike", test_unlike_gpus_have_no_known_cuda_order);
    return g_test_run();
}
