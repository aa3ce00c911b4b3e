#include "commands/nodes/node_gpus.h"

#include "commands/nodes/gpu_models.h"
#include "commands/nodes/gres.h"

#include <stdlib.h>

static const char *const MEMORY_GRES[] = {"gpumem", "gpu_mem", "gpu_memory", "gpuram", "gpu_ram",
                                          "gmem",   "vram",    "vmem",       NULL};

/* What is known of one kind of GPU while its memory is looked for. */
typedef struct {
    const NodeGpu *gpu;
    const GpuModel *model;
    bool alone; /* the node's only kind of card, so what is said of "the GPU" is said of it */
} Subject;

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
                    g_ascii_isdigit(*feature.at) && !(fabs(name.memory_gb / host_gb - 1) < 0.15);
        bool applies = name.model ? name.model == subject.model
                                  : subject.alone && name.generic && (name.says_gpu || fits);
        if (!applies || !known(name.memory_gb))
            continue;
        if (known(found) && found != name.memory_gb)
            return NAN;
        found = name.memory_gb;
    }
    return found;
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
        /* One that jobs use up may be the sum over the node's cards. */
        double size = count_as_gb(gres.count);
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
    Subject subject = {gpu, name.model, alone};
    if (*gpu->type) {
        gpu->model = gpu->type;
        gpu->model_from = ORIGIN_TYPE;
    }
    if (name.generic && alone && (subject.model = model_in_features(record->features))) {
        gpu->model = subject.model->key;
        gpu->model_from = ORIGIN_FEATURE;
    }
    gpu->label = subject.model ? subject.model->label : gpu->model;
    offer_memory(gpu, name.memory_gb, ORIGIN_TYPE);
    if (gpu->mig || known(gpu->memory_gb))
        return;
    offer_memory(gpu, memory_in_features(subject, record), ORIGIN_FEATURE);
    offer_memory(gpu, memory_in_gres(subject, record->gres), ORIGIN_GRES);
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
