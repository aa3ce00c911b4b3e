#include "commands/nodes/nodes_json.h"

#include "commands/nodes/gres.h"
#include "render/json.h"

/* Groups and nodes are written one at a time, a line each: a tree of them all would be too big. */

static json_t *gpu_json(const NodeGpu *gpu)
{
    json_t *object = json_pack("{s:o}", "label", json_text(gpu->label));
    json_put(object, "count", gpu->count);
    json_put(object, "memory_gb", gpu->memory_gb);
    json_object_set_new(object, "mig", json_boolean(gpu->mig));
    json_put(object, "used", gpu->used);
    json_put(object, "free", gpu->free);
    return object;
}

static void put_hardware(json_t *object, const Node *node)
{
    json_put_text(object, "system", node->system);
    json_put(object, "cpus", node->cpus);
    json_put(object, "cores", node->cores);
    json_put(object, "memory_mib", node->memory_mib);
    json_put_text(object, "hardware", node->hardware);
    json_t *gpus = json_array();
    for (unsigned i = 0; i < node->gpu_kinds; i++) {
        const NodeGpu *gpu = &node->gpus[i];
        json_t *kind = gpu_json(gpu);
        json_put_text(kind, "model", gpu->model);
        json_put_text(kind, "type", gpu->type);
        json_put_text(kind, "model_from", node_origin_name(gpu->model_from));
        json_put_text(kind, "memory_from", node_origin_name(gpu->memory_from));
        json_array_append_new(gpus, kind);
    }
    json_object_set_new(object, "gpus", gpus);
    json_put(object, "shards", node->shards);
    json_put(object, "mps", node->mps);
}

static json_t *node_json(const Node *node)
{
    json_t *object = json_pack("{s:o}", "name", json_text(node->name)), *partitions = json_array();
    put_hardware(object, node);
    const char *list = node->partitions;
    for (Slice item; gres_next_item(&list, &item);) {
        g_autofree char *name = g_strndup(item.at, item.length);
        json_array_append_new(partitions, json_text(name));
    }
    json_object_set_new(object, "partitions", partitions);
    json_put_text(object, "state", node->state);
    json_put(object, "free_cpus", node->free_cpus);
    json_put(object, "free_memory_mib", node->free_mib);
    return object;
}

/* Releases the tallies. */
static json_t *tally_json(GArray *tallies)
{
    json_t *object = json_object();
    for (guint i = 0; i < tallies->len; i++) {
        const NodeTally *tally = &g_array_index(tallies, NodeTally, i);
        g_autofree char *name = g_utf8_make_valid(tally->name, -1);
        json_put(object, name, tally->nodes);
    }
    g_array_unref(tallies);
    return object;
}

static json_t *group_json(const NodeGroup *group)
{
    g_autofree char *hosts = inventory_group_hosts(group);
    json_t *object = json_pack("{s:i,s:o}", "count", group->nodes->len, "hosts", json_text(hosts));
    put_hardware(object, &group->like);
    json_object_set_new(object, "partitions", tally_json(inventory_group_partitions(group)));
    json_object_set_new(object, "states", tally_json(inventory_group_states(group)));
    return object;
}

static json_t *sum_json(NodeSum sum)
{
    return json_pack("{s:o,s:i}", "sum", json_quantity(sum.known_sum), "unknown_nodes",
                     sum.unknown_nodes);
}

static json_t *total_json(const Inventory *inventory)
{
    g_autoptr(InventoryTotal) total = inventory_total(inventory);
    json_t *object = json_object(), *gpus = json_array();
    json_put(object, "nodes", inventory->nodes->len);
    json_put(object, "hidden_nodes", (double)inventory->hidden);
    json_object_set_new(object, "cpus", sum_json(total->cpus));
    json_object_set_new(object, "cores", sum_json(total->cores));
    json_object_set_new(object, "memory_mib", sum_json(total->memory_mib));
    json_put(object, "cards", total->cards);
    json_put(object, "mig_slices", total->mig_slices);
    for (guint i = 0; i < total->gpus->len; i++)
        json_array_append_new(gpus, gpu_json(&g_array_index(total->gpus, NodeGpu, i)));
    json_object_set_new(object, "gpus", gpus);
    return object;
}

/* Releases the value. */
static void print_after(const char *prefix, json_t *value, FILE *out)
{
    g_autofree char *text = json_dumps(value, JSON_ENSURE_ASCII);
    fprintf(out, "%s%s", prefix, text);
    json_decref(value);
}

void nodes_json_print(const Inventory *inventory, FILE *out)
{
    g_autoptr(GPtrArray) groups = inventory_groups(inventory, ALIKE_IN_FULL);
    print_after("{\n  \"total\": ", total_json(inventory), out);
    fputs(",\n  \"groups\": [", out);
    for (guint i = 0; i < groups->len; i++)
        print_after(i ? ",\n    " : "\n    ", group_json(groups->pdata[i]), out);
    fputs("\n  ],\n  \"nodes\": [", out);
    for (guint i = 0; i < inventory->nodes->len; i++)
        print_after(i ? ",\n    " : "\n    ", node_json(&g_array_index(inventory->nodes, Node, i)),
                    out);
    fputs("\n  ]\n}\n", out);
}
