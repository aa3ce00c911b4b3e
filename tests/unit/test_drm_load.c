#include "device/drm_clients.h"

#include "base/units.h"

static void update(DrmLoad *load, double at_s, const char *engines)
{
    g_autofree char *text =
        g_strconcat("drm-driver: amdgpu\ndrm-pdev: a\ndrm-client-id: 1\n", engines, NULL);
    DrmClient client;
    g_assert_true(drm_fdinfo_parse(text, &client));
    client.pid = 5;
    g_autoptr(GArray) clients = g_array_new(FALSE, FALSE, sizeof client);
    g_array_append_val(clients, client);
    drm_load_update(load, clients, at_s);
}

static void test_shares(void)
{
    static const struct {
        double at_s;
        const char *engines;
        double pct;
    } STEPS[] = {
        {1, "", 0},
        {2, "drm-engine-gfx: 400000000 ns", 40},
        {2.001, "drm-engine-gfx: 410000000 ns", 40},
        {3, "drm-engine-gfx: 100000000 ns", 0},
        {4, "drm-engine-gfx: 500000000 ns", 10},
        {5,
         "drm-engine-gfx: 600000000 ns\ndrm-engine-dec: 600000000 ns\ndrm-engine-capacity-dec: 2",
         30},
        {6, "drm-engine-gfx: 9000000000 ns", 100},
    };
    DrmLoad *load = drm_load_new();
    update(load, 0, "");
    g_assert_false(known(drm_load_of_process(load, 5)) || known(drm_load_of_card(load)));
    for (size_t i = 0; i < G_N_ELEMENTS(STEPS); i++) {
        update(load, STEPS[i].at_s, STEPS[i].engines);
        g_assert_cmpfloat(drm_load_of_process(load, 5), ==, STEPS[i].pct);
    }
    g_assert_false(known(drm_load_of_process(load, 6)));
    drm_load_free(load);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/drm-load/shares", test_shares);
    return g_test_run();
}
