#include "commands/top/panels.h"
#include "commands/top/screen.h"
#include "device/throttle.h"

#include <locale.h>
#include <string.h>

static char *row_text(const Canvas *canvas, int y)
{
    GString *text = g_string_new("");
    for (int x = 0; x < canvas->width; x++)
        if (canvas->cells[y * canvas->width + x].glyph)
            g_string_append_unichar(text, canvas->cells[y * canvas->width + x].glyph);
    return g_strchomp(g_string_free(text, FALSE));
}

static void assert_row(const Canvas *canvas, int y, const char *expected)
{
    g_autofree char *text = row_text(canvas, y);
    g_assert_cmpstr(text, ==, expected);
}

static bool shows(const Canvas *canvas, const char *pattern)
{
    for (int y = 0; y < canvas->height; y++) {
        g_autofree char *text = row_text(canvas, y);
        if (g_regex_match_simple(pattern, text, 0, 0))
            return true;
    }
    return false;
}

static void fill_view(HostView *view, int gpus, int instances)
{
    host_view_init(view);
    view->processes_known = true;
    for (int i = 0; i < gpus; i++) {
        CardView card;
        card_view_init(&card);
        card.index = i;
        card.name = "Simulated 世界\033[2J";
        for (Metric metric = 0; metric < METRIC_COUNT; metric++)
            card.value[metric] = 70;
        card.value[METRIC_THROTTLE] = THROTTLE_POWER_CAP;
        card.energy_j = 1234;
        card.instance_count = instances;
        for (int k = 0; k < instances; k++)
            card.instances[k] = (GpuInstance){k, "MIG-1", "1g.5gb", 10, 4864};
        g_array_append_val(view->cards, card);
        ProcessView process = {
            100 + i, i, -1, i ? (double)i : NAN, 50, 7, "ann", "train 世界 \xff\n", "42"};
        g_array_append_val(view->processes, process);
    }
}

static void press(Controls *controls, const HostView *view, const char *keys)
{
    for (; *keys; keys++)
        controls_press(controls, view, (guchar)*keys);
}

static void test_layout_fills_every_window(void)
{
    for (int gpus = 1; gpus <= 16; gpus++)
        for (int height = 1; height <= 120; height++) {
            Layout layout = layout_plan(80, height, gpus + 1, gpus);
            const Box parts[] = {layout.title, layout.table, layout.graphs, layout.processes,
                                 layout.footer};
            int y = 0;
            for (size_t i = 0; i < G_N_ELEMENTS(parts); y += parts[i++].height)
                g_assert_true(parts[i].y == y && parts[i].height >= 0);
            g_assert_cmpint(y, ==, height);
            g_assert_cmpint(layout.table.height, >, 0);
            g_assert_true(height < 24 || (layout.table.height == gpus + 1 && layout.bands > 0 &&
                                          layout.processes.height >= 3));
        }
    g_assert_cmpint(layout_plan(80, 24, 9, 8).bands, ==, 8);
}

static void test_columns(void)
{
    LayoutColumn columns[] = {
        {.least = 4, .rank = 2}, {.least = 5}, {.least = 3, .most = 99, .rank = 1}};
    layout_columns(columns, 3, 12);
    g_assert_true(columns[0].width == 0 && columns[1].width == 5);
    g_assert_true(columns[2].x == 6 && columns[2].width == 6);
    layout_columns(columns, 3, 40);
    g_assert_true(columns[0].width == 4 && columns[2].x + columns[2].width == 40);
}

static void test_text(void)
{
    g_auto(Canvas) canvas = {0};
    canvas_reset(&canvas, 30, 4);
    canvas_text(&canvas, 0, 0, 30, "a\033[1m\xc2\x9b\xff\xe2\x80\xae", INK_PLAIN);
    assert_row(&canvas, 0, "a\\x1b[1m\\u009b\\xff\\u202e");
    g_assert_cmpint(canvas_text(&canvas, 0, 1, 4, "世界", INK_PLAIN), ==, 4);
    canvas_text(&canvas, 0, 2, 4, "世界!", INK_PLAIN);
    assert_row(&canvas, 2, "世…");
    canvas.ascii = true;
    canvas_text(&canvas, 0, 3, 30, "世", INK_PLAIN);
    assert_row(&canvas, 3, "\\u4e16");
}

static void test_unknown_is_a_gap(void)
{
    g_auto(Canvas) canvas = {0};
    canvas_reset(&canvas, 5, 3);
    graphs_area(&canvas, (Box){0, 0, 5, 2}, (float[]){100, NAN, 0, 50, 900}, 5, 100, INK_UTIL);
    assert_row(&canvas, 0, "▇   ▇");
    assert_row(&canvas, 1, "██▁ █");
    graphs_gauge(&canvas, 0, 2, 5, NAN, INK_UTIL);
    assert_row(&canvas, 2, "");
    graphs_gauge(&canvas, 0, 2, 5, 0.5, INK_UTIL);
    assert_row(&canvas, 2, "━━╸──");
}

static void test_words(void)
{
    g_assert_cmpstr(format_throttle(THROTTLE_POWER_CAP | THROTTLE_HEAT).text, ==,
                    "too hot, power cap");
    g_assert_cmpstr(format_throttle(NAN).text, ==, "-");
    for (int bit = 0; bit < THROTTLE_REASON_COUNT; bit++)
        g_assert_cmpstr(format_throttle(1 << bit).text, !=, "none");
    g_assert_cmpstr(format_energy(NAN, true, false).text, ==, "-");
    g_assert_cmpstr(format_elapsed(3723).text, ==, "1:02:03");
}

static int first_pid(const HostView *view, const Controls *controls)
{
    g_autoptr(GPtrArray) listed = process_table_list(view, controls);
    return listed->len ? ((ProcessView *)listed->pdata[0])->pid : 0;
}

static void test_sort_and_filter(void)
{
    g_auto(HostView) view;
    fill_view(&view, 4, 0);
    Controls controls = CONTROLS_INIT;
    g_assert_cmpint(first_pid(&view, &controls), ==, 103);
    press(&controls, &view, "r");
    g_assert_cmpint(first_pid(&view, &controls), ==, 101);
    press(&controls, &view, "/102q\x7f\n");
    g_assert_cmpint(first_pid(&view, &controls), ==, 102);
    g_assert_false(controls.quit);
    press(&controls, &view, "\033/TRAIN\n");
    g_assert_cmpint(first_pid(&view, &controls), ==, 101);
}

static void test_asks_only_for_what_is_shown(void)
{
    g_auto(HostView) view;
    g_auto(Canvas) canvas = {0};
    fill_view(&view, 8, 0);
    Controls controls = CONTROLS_INIT;
    canvas_reset(&canvas, 80, 24);
    VisibleMetrics visible = screen_draw(&canvas, &view, &controls);
    g_assert_true(shows(&canvas, "^  7 +70% .* 70 C +1.234 kJ +power cap$"));
    g_assert_false(metric_in(visible.of_all | visible.of_chosen, METRIC_PCIE_RX));
    g_assert_true(metric_in(visible.of_all, METRIC_BUSY_PROCESSES));
    canvas_reset(&canvas, 80, 10);
    g_assert_false(metric_in(screen_draw(&canvas, &view, &controls).of_all, METRIC_BUSY_PROCESSES));
    press(&controls, &view, "j\n");
    visible = screen_draw(&canvas, &view, &controls);
    g_assert_true(visible.chosen == 1 && metric_in(visible.of_chosen, METRIC_PCIE_RX));
}

static void test_any_keys_in_any_window(void)
{
    static const gunichar KEYS[] = {
        'j',           'j',        'k', '\n',  '\t',         'g',         's',
        'r',           '?',        '/', U'世', PRESS_ESCAPE, PRESS_RIGHT, PRESS_PAGE_DOWN,
        PRESS_PAGE_UP, PRESS_ERASE};
    for (int round = 0; round < 40; round++) {
        g_auto(HostView) view;
        fill_view(&view, g_test_rand_int_range(1, 17), round % 8);
        view.is_replay = round % 3 == 0;
        g_auto(Canvas) canvas = {.ascii = round % 2};
        Controls controls = CONTROLS_INIT;
        for (int i = 0; i < 40; i++) {
            int size = i % 2 ? 8 : 70;
            canvas_reset(&canvas, g_test_rand_int_range(1, 4 * size),
                         g_test_rand_int_range(1, size));
            screen_draw(&canvas, &view, &controls);
            for (int k = 0; k < canvas.width * canvas.height; k++) {
                gunichar glyph = canvas.cells[k].glyph;
                g_assert_true(glyph ? !g_unichar_iscntrl(glyph)
                                    : g_unichar_iswide(canvas.cells[k - 1].glyph));
                g_assert_true(!canvas.ascii || glyph < 0x7f);
            }
            controls_press(&controls, &view, KEYS[g_test_rand_int_range(0, G_N_ELEMENTS(KEYS))]);
        }
    }
}

int main(int argc, char **argv)
{
    setlocale(LC_CTYPE, "C.UTF-8");
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/top/layout-fills-every-window", test_layout_fills_every_window);
    g_test_add_func("/top/columns", test_columns);
    g_test_add_func("/top/text", test_text);
    g_test_add_func("/top/unknown-is-a-gap", test_unknown_is_a_gap);
    g_test_add_func("/top/words", test_words);
    g_test_add_func("/top/sort-and-filter", test_sort_and_filter);
    g_test_add_func("/top/asks-only-for-what-is-shown", test_asks_only_for_what_is_shown);
    g_test_add_func("/top/any-keys-in-any-window", test_any_keys_in_any_window);
    return g_test_run();
}
