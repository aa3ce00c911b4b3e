#include "commands/nodes/inventory.h"

#include "base/whole_file.h"
#include "commands/nodes/gres.h"
#include "commands/nodes/node_gpus.h"
#include "commands/nodes/scontrol.h"

enum { MOST_RULES_MIB = 1 };

typedef struct {
    Inventory *inventory;
    GHashTable *names;
    const char *wanted; /* partitions; NULL for all */
} Loader;

static bool lists(const char *list, Slice name)
{
    for (Slice item; gres_next_item(&list, &item);)
        if (slice_equal(item, name))
            return true;
    return false;
}

static bool is_wanted(const char *wanted, const char *partitions)
{
    for (Slice partition; wanted && gres_next_item(&partitions, &partition);)
        if (lists(wanted, partition))
            return true;
    return !wanted;
}

static void add_node(const NodeRecord *record, void *context)
{
    const Loader *loader = context;
    Inventory *inventory = loader->inventory;
    if (!is_wanted(loader->wanted, record->partitions))
        return;
    if (g_hash_table_contains(loader->names, record->name)) {
        inventory->repeated++;
        return;
    }
    char *name = g_string_chunk_insert(inventory->text, record->name);
    g_hash_table_add(loader->names, name);
    Node node = {
        .name = name,
        .state = g_string_chunk_insert_const(inventory->text, record->state),
        .partitions = g_string_chunk_insert_const(inventory->text, record->partitions),
        .cpus = record->cpus,
        .cores = record->cores,
        .memory_mib = record->memory_mib,
    };
    node_gpus_describe(&node, record, inventory->text);
    node_gpus_count_use(&node, record);
    if (!inventory->rules || site_rules_apply(inventory->rules, &node, record->features)) {
        g_array_append_val(inventory->nodes, node);
    } else {
        g_free(node.gpus);
        inventory->hidden++;
    }
}

static bool load_rules(Inventory *inventory, const char *path, GError **error)
{
    g_autoptr(GError) cause = NULL;
    size_t length;
    g_autofree char *text =
        whole_file_read(path, MOST_RULES_MIB, "name a file of site rules", &length, &cause);
    if (!text)
        return error_fail(error, "--rules: %s", cause->message);
    inventory->rules = site_rules_parse(text, length, path, error);
    return inventory->rules != NULL;
}

/* A misspelt partition must not pass for an empty one. */
static bool check_found(const Inventory *inventory, const char *wanted, GError **error)
{
    for (Slice partition; wanted && gres_next_item(&wanted, &partition);) {
        bool found = false;
        for (guint i = 0; i < inventory->nodes->len && !found; i++)
            found = lists(g_array_index(inventory->nodes, Node, i).partitions, partition);
        if (!found)
            return error_fail(error, "no node to show in partition '%.*s'; --partitions lists them",
                              (int)partition.length, partition.at);
    }
    return inventory->nodes->len > 0 ||
           error_fail(error, "no node is left to show; check --rules and --partition");
}

static void clear_node(void *node)
{
    g_free(((Node *)node)->gpus);
}

Inventory *inventory_load(const InventoryRequest *request, GError **error)
{
    g_autoptr(Inventory) inventory = g_new0(Inventory, 1);
    inventory->nodes = g_array_new(FALSE, FALSE, sizeof(Node));
    g_array_set_clear_func(inventory->nodes, clear_node);
    inventory->text = g_string_chunk_new(1 << 16);
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    g_autofree char *wanted = request->partitions ? g_strjoinv(",", request->partitions) : NULL;
    Loader loader = {inventory, names, wanted};
    bool loaded = (!request->rules_path || load_rules(inventory, request->rules_path, error)) &&
                  scontrol_read(request->path, add_node, &loader, error) &&
                  check_found(inventory, wanted, error);
    return loaded ? g_steal_pointer(&inventory) : NULL;
}

void inventory_free(Inventory *inventory)
{
    g_array_unref(inventory->nodes);
    g_string_chunk_free(inventory->text);
    if (inventory->rules)
        site_rules_free(inventory->rules);
    g_free(inventory);
}
