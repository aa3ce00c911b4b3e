/* GPUs in use and free: from GresUsed, which `scontrol -d` and JSON give, else from AllocTRES. */
#include "commands/nodes/gres.h"
#include "commands/nodes/node_gpus.h"

/* Beginnings of lower-case states. Older versions write "*" and "$" for the last two. */
static const char *const CLOSED[] = {"down",     "drain", "fail",           "error", "future",
                                     "reserved", "inval", "not_responding", "maint", NULL};

static bool takes_jobs(const char *state)
{
    if (strpbrk(state, "*$"))
        return false;
    for (const char *flag = state; flag; flag = strchr(flag, '+')) {
        flag += *flag == '+';
        for (const char *const *closed = CLOSED; *closed; closed++)
            if (g_str_has_prefix(flag, *closed))
                return false;
    }
    return true;
}

/* Shares in use come per card, as in "shard:a100:3(2/8,0/8,1/8)", but not from every version. */
static double cards_shared_out(const Gres *gres)
{
    if (!memchr(gres->detail.at, '/', gres->detail.length) || !g_ascii_isdigit(*gres->detail.at))
        return NAN;
    double cards = 0;
    for (const char *at = gres->detail.at; at < slice_end(gres->detail); at++)
        cards += (at == gres->detail.at || at[-1] == ',') && *at != '0';
    return cards;
}

/* A type that the node does not declare belongs to its only kind, or to the one without a type. */
static NodeGpu *find_kind(const Node *node, Slice type)
{
    for (unsigned i = 0; i < node->gpu_kinds; i++)
        if (slice_equal(type, slice_of(node->gpus[i].type)))
            return &node->gpus[i];
    return node->gpu_kinds == 1 || !*node->gpus[0].type ? &node->gpus[0] : NULL;
}

static void set_used(const Node *node, double used)
{
    for (unsigned i = 0; i < node->gpu_kinds; i++)
        node->gpus[i].used = used;
}

/* False if the list says nothing of GPUs. */
static bool read_gres_used(const Node *node, const char *list)
{
    bool mentioned = false;
    set_used(node, 0);
    for (Gres gres; gres_next(&list, &gres);) {
        bool whole = slice_is(gres.name, "gpu");
        mentioned |= whole;
        if (gres.count == 0 ||
            !(whole || slice_is(gres.name, "shard") || slice_is(gres.name, "mps")))
            continue;
        NodeGpu *gpu = find_kind(node, gres.type);
        if (gpu)
            gpu->used += whole ? gres.count : cards_shared_out(&gres);
        else
            set_used(node, NAN);
    }
    return mentioned;
}

/* Absence means none only where the site accounts for the resource, or nothing runs at all. */
static double allocated(const NodeRecord *record, const char *name, const char *type)
{
    if (!record->tres_used)
        return g_str_has_prefix(record->state, "idle") ? 0 : NAN;
    double count = gres_in_tres(record->tres_used, name, type);
    if (known(count))
        return count;
    return !*record->tres_used || known(gres_in_tres(record->tres ?: "", name, type)) ? 0 : NAN;
}

static void read_tres_used(const Node *node, const NodeRecord *record)
{
    double all = allocated(record, "gpu", NULL);
    if ((node->shards > 0 && allocated(record, "shard", NULL) != 0) ||
        (node->mps > 0 && allocated(record, "mps", NULL) != 0))
        set_used(node, NAN);
    else if (node->gpu_kinds == 1 || all == 0)
        set_used(node, all);
    else
        for (unsigned i = 0; i < node->gpu_kinds; i++)
            node->gpus[i].used = allocated(record, "gpu", node->gpus[i].type);
}

void node_gpus_count_use(Node *node, const NodeRecord *record)
{
    if (node->gpu_kinds == 0)
        return;
    if (!read_gres_used(node, record->gres_used ?: ""))
        read_tres_used(node, record);
    bool open = takes_jobs(record->state);
    for (NodeGpu *gpu = node->gpus; gpu < node->gpus + node->gpu_kinds; gpu++)
        gpu->free = !open || gpu->used > gpu->count ? 0 : gpu->count - gpu->used;
}
