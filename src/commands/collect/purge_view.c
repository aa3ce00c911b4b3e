#include "commands/collect/purge_view.h"

#include "base/text.h"
#include "commands/collect/row.h"
#include "render/table.h"

static const char *const KIND_KEYS[] = {"profiles", "traces", "simulations"};

static void count(GTree *lines, const char *place, json_t *const *kinds)
{
    for (PurgeKind kind = 0; kind < PURGE_KINDS; kind++) {
        size_t i;
        json_t *row;
        json_array_foreach (kinds[kind], i, row) {
            const char *suite = row_text(row, "suite"), *benchmark = row_text(row, "benchmark");
            g_autofree char *key = g_strjoin("\n", suite ?: "", benchmark ?: "", place, NULL);
            json_t *line = g_tree_lookup(lines, key);
            if (!line) {
                line = json_pack("{sososssisisi}", "suite", json_text(suite), "benchmark",
                                 json_text(benchmark), "place", place, KIND_KEYS[0], 0,
                                 KIND_KEYS[1], 0, KIND_KEYS[2], 0);
                g_tree_insert(lines, g_steal_pointer(&key), line);
            }
            json_put(line, KIND_KEYS[kind], row_number(line, KIND_KEYS[kind]) + 1);
        }
    }
}

static int compare_texts(const void *left, const void *right, G_GNUC_UNUSED void *data)
{
    return g_strcmp0(left, right);
}

static gboolean hand_over(G_GNUC_UNUSED void *key, void *line, void *array)
{
    json_array_append_new(array, line);
    return FALSE;
}

json_t *purge_view_json(const PurgePlan *plan)
{
    g_autoptr(GTree) lines = g_tree_new_full(compare_texts, NULL, g_free, NULL);
    count(lines, "shared", plan->records);
    count(lines, "local", plan->rows);
    json_t *benchmarks = json_array();
    g_tree_foreach(lines, hand_over, benchmarks);
    return json_pack("{sosOsO}", "benchmarks", benchmarks, "environments", plan->environments,
                     "s3_folders", plan->folders);
}

static void print_folders(const json_t *folders, FILE *out)
{
    double going = 0, objects = 0, bytes = 0;
    size_t i;
    json_t *folder;
    json_array_foreach (folders, i, folder) {
        if (row_text(folder, "kept")) {
            g_autofree char *path = text_printable(row_text(folder, "s3_path"), NULL);
            fprintf(out, "Stays in S3: '%s', since %s\n", path, row_text(folder, "kept"));
            continue;
        }
        going++;
        objects += row_number(folder, "objects");
        bytes += row_number(folder, "bytes");
    }
    if (going)
        fprintf(out, "From S3: %.0f %s, %.0f %s, %s\n", going, going == 1 ? "folder" : "folders",
                objects, objects == 1 ? "file" : "files", units_bytes(bytes).text);
}

void purge_view_print(const json_t *summary, FILE *out)
{
    static const Column COLUMNS[] = {{"SUITE", COLUMN_LEFT},   {"BENCHMARK", COLUMN_LEFT},
                                     {"PLACE", COLUMN_LEFT},   {"PROFILES", COLUMN_RIGHT},
                                     {"TRACES", COLUMN_RIGHT}, {"SIMULATIONS", COLUMN_RIGHT}};
    g_autoptr(Table) table = table_new(COLUMNS, G_N_ELEMENTS(COLUMNS));
    size_t i;
    json_t *line;
    json_array_foreach (json_object_get(summary, "benchmarks"), i, line) {
        table_add(table, "%s", row_text(line, "suite") ?: "-");
        table_add(table, "%s", row_text(line, "benchmark") ?: "-");
        table_add(table, "%s", row_text(line, "place"));
        for (PurgeKind kind = 0; kind < PURGE_KINDS; kind++)
            table_add(table, "%.0f", row_number(line, KIND_KEYS[kind]));
    }
    table_print(table, out);
    print_folders(json_object_get(summary, "s3_folders"), out);
    json_array_foreach (json_object_get(summary, "environments"), i, line) {
        g_autofree char *gpu = text_printable(row_text(line, "gpu") ?: "-", NULL);
        fprintf(out, "The record of this environment (%s) goes too\n", gpu);
    }
    fflush(out);
}
