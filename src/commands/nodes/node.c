#include "commands/nodes/node.h"

#include "commands/nodes/gpu_models.h"
#include "commands/nodes/gres.h"

#include <stdlib.h>

/* The node's GPUs: their models and memory. */

static const char *const MEMORY_GRES[] = {"gpumem", "gpu_mem", "gpu_memory", "gpuram", "gpu_ram",
                                          "gmem",   "vram",    "vmem",       NULL};

/* What is known of one kind of GPU while its memory is looked for. */
typedef struct {
    const NodeGpu *gpu;
    const GpuModel *model;
    bool alone; /* the node's only kind of card, so a feature that names no model describes it */
    bool superchip;
} Subject;

static bool can_have(Subject subject, double memory_gb)
{
    if (subject.superchip)
        return gpu_models_is_superchip_size(memory_gb);
    return known(memory_gb) && !gpu_models_is_far_too_large(subject.model, memory_gb);
}

/* NULL if the features name none, or several. */
static const GpuModel *model_in_features(const char *features)
{
    const GpuModel *found = NULL;
    for (Slice feature; gres_next_item(&features, &feature);) {
        const GpuModel *model = gpu_models_read(feature).model;
        if (model && found && model != found)
            return NULL;
        found = model ?: found;
    }
    return found;
}

static double memory_in_features(Subject subject, const NodeRecord *record)
{
    double found = NAN, host_gb = record->memory_mib / 1024;
    const char *features = record->features;
    for (Slice feature; gres_next_item(&features, &feature);) {
        GpuName name = gpu_models_read(feature);
        /* Sites write the host's memory as a bare "48gb" too. */
        bool fits = gpu_models_comes_in(subject.model, name.memory_gb) &&
                    g_ascii_isdigit(*feature.at) &&
                    !is_below(fabs(name.memory_gb / host_gb - 1), 0.15);
        bool applies = name.model ? name.model == subject.model
                                  : subject.alone && name.generic && (name.says_gpu || fits);
        if (!applies || !can_have(subject, name.memory_gb))
            continue;
        if (known(found) && found != name.memory_gb)
            return NAN;
        found = name.memory_gb;
    }
    return found;
}

static double implied_by_features(Subject subject, const char *features)
{
    for (Slice feature; gres_next_item(&features, &feature);) {
        GpuName name = gpu_models_read(feature);
        if (name.model == subject.model && known(name.implied_gb))
            return name.implied_gb;
    }
    return NAN;
}

/* Sites count in bytes, MiB or GB. The sizes that GPUs have in each unit lie far apart. */
static double count_as_gb(double count)
{
    double size = round(count >= 0x1p29   ? count / 0x1p30
                        : count >= 0x1p10 ? count / 0x1p10
                                          : count);
    return size >= 1 && size < 1000 ? size : NAN;
}

static double memory_in_gres(Subject subject, const char *list)
{
    for (Gres gres; gres_next(&list, &gres);) {
        if (!slice_is_any(gres.name, MEMORY_GRES) ||
            !(gres.type.length ? slice_is(gres.type, subject.gpu->type) : subject.alone))
            continue;
        /* A consumable one may be the sum over the node's cards. */
        double size = count_as_gb(gres.count);
        if (!can_have(subject, size))
            continue;
        if (!gres.consumable || subject.gpu->count == 1 || gpu_models_comes_in(subject.model, size))
            return size;
    }
    return NAN;
}

static void offer_memory(NodeGpu *gpu, double memory_gb, Origin origin)
{
    if (!known(gpu->memory_gb) && known(memory_gb)) {
        gpu->memory_gb = memory_gb;
        gpu->memory_from = origin;
    }
}

static void identify(NodeGpu *gpu, const NodeRecord *record, bool alone)
{
    GpuName name = gpu_models_read(slice_of(gpu->type));
    Subject subject = {gpu, name.model, alone, name.superchip};
    if (*gpu->type) {
        gpu->model = gpu->type;
        gpu->model_from = ORIGIN_TYPE;
    }
    if (name.generic && alone && (subject.model = model_in_features(record->features))) {
        gpu->model = subject.model->key;
        gpu->model_from = ORIGIN_FEATURE;
    }
    gpu->label = subject.model ? subject.model->label : gpu->model;
    subject.superchip |= subject.model && gpu_models_read(slice_of(subject.model->key)).superchip;
    if (gpu->mig || can_have(subject, name.memory_gb))
        offer_memory(gpu, name.memory_gb, ORIGIN_TYPE);
    if (gpu->mig || known(gpu->memory_gb))
        return;
    offer_memory(gpu, memory_in_features(subject, record), ORIGIN_FEATURE);
    offer_memory(gpu, memory_in_gres(subject, record->gres), ORIGIN_GRES);
    offer_memory(gpu, name.implied_gb, ORIGIN_TABLE);
    offer_memory(gpu, implied_by_features(subject, record->features), ORIGIN_TABLE);
    offer_memory(gpu, gpu_models_only_size_gb(subject.model), ORIGIN_TABLE);
}

/* Slurm repeats a type for cards on different sockets. */
static void add_gpus(Node *node, const Gres *gres, GStringChunk *text)
{
    for (unsigned i = 0; i < node->gpu_kinds; i++)
        if (slice_equal(gres->type, slice_of(node->gpus[i].type))) {
            node->gpus[i].count += gres->count;
            return;
        }
    g_autofree char *type = g_strndup(gres->type.at, gres->type.length);
    node->gpus = g_renew(NodeGpu, node->gpus, node->gpu_kinds + 1);
    node->gpus[node->gpu_kinds++] = (NodeGpu){.type = g_string_chunk_insert_const(text, type),
                                              .count = gres->count,
                                              .memory_gb = NAN,
                                              .used = NAN,
                                              .free = NAN,
                                              .mig = gpu_models_read(gres->type).mig};
}

static int compare_kinds(const void *left, const void *right)
{
    const NodeGpu *a = left, *b = right;
    return a->mig - b->mig ?: strcmp(a->type, b->type);
}

const char *node_origin_name(Origin origin)
{
    static const char *const NAMES[] = {[ORIGIN_TYPE] = "type",
                                        [ORIGIN_FEATURE] = "feature",
                                        [ORIGIN_GRES] = "gres",
                                        [ORIGIN_TABLE] = "table",
                                        [ORIGIN_RULE] = "rule"};
    return NAMES[origin];
}

void node_gpus_describe(Node *node, const NodeRecord *record, GStringChunk *text)
{
    const char *list = record->gres;
    for (Gres gres; gres_next(&list, &gres);) {
        if (slice_is(gres.name, "gpu") && gres.count > 0)
            add_gpus(node, &gres, text);
        else if (slice_is(gres.name, "shard"))
            node->shards += gres.count;
        else if (slice_is(gres.name, "mps"))
            node->mps += gres.count;
    }
    if (node->gpu_kinds > 1)
        qsort(node->gpus, node->gpu_kinds, sizeof *node->gpus, compare_kinds);
    for (unsigned i = 0; i < node->gpu_kinds; i++)
        identify(&node->gpus[i], record, node->gpu_kinds == 1 || node->gpus[1].mig);
}

/* GPUs in use and free: from GresUsed, which `scontrol -d` and JSON give, else from AllocTRES. */

/* Beginnings of lower-case states. */
static const char *const CLOSED[] = {
    "down",          "drain",          "fail",    "error",   "future",     "reserved",
    "inval",         "not_responding", "maint",   "blocked", "completing", "perfctrs",
    "powering_down", "reboot_issued",  "unknown", NULL};

static bool takes_jobs(const char *state)
{
    /* Older versions write "*" for not_responding, "$" for maint, "%" for powering_down, "^" for
     * reboot_issued, and "reboot" for a node that has no jobs left and is to be rebooted. */
    if (strpbrk(state, "*$%^") || g_str_equal(state, "reboot"))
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

/* A resource that is not listed counts as 0 only if the site tracks it, or nothing runs at all. */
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

/* What is free. A job needs a CPU and memory, so a node that is out of either has nothing free. */

static double left_over(double all, double used)
{
    return is_above(used, all) ? 0 : all - used;
}

void node_close(Node *node)
{
    node->free_cpus = node->free_mib = 0;
    for (unsigned i = 0; i < node->gpu_kinds; i++)
        node->gpus[i].free = 0;
}

void node_count_use(Node *node, const NodeRecord *record)
{
    if (node->gpu_kinds > 0 && !read_gres_used(node, record->gres_used ?: ""))
        read_tres_used(node, record);
    for (unsigned i = 0; i < node->gpu_kinds; i++)
        node->gpus[i].free = left_over(node->gpus[i].count, node->gpus[i].used);
    node->free_cpus = left_over(record->job_cpus, record->used_cpus);
    node->free_mib = left_over(record->job_mib, record->used_mib);
    bool is_full = node->free_cpus == 0 || node->free_mib == 0 ||
                   (!known(node->free_cpus) && g_str_has_prefix(record->state, "allocated"));
    if (!known(node_declared_mib(node)))
        node->free_mib = NAN;
    if (is_full || record->has_owner || !takes_jobs(record->state))
        node_close(node);
}

bool node_has_room(const Node *node)
{
    for (unsigned i = 0; i < node->gpu_kinds; i++)
        if (node->gpus[i].free != 0)
            return true;
    return node->gpu_kinds == 0 && node->free_cpus != 0;
}
