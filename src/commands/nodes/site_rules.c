#include "commands/nodes/site_rules_terms.h"

#include "commands/nodes/gpu_models.h"

#include <fnmatch.h>

typedef struct {
    const Node *node;
    const char *features;
    const NodeGpu *gpu; /* a rule is tried on each kind in turn; NULL if the node has none */
} Subject;

static bool matches(const char *pattern, const char *text)
{
    return text && fnmatch(pattern, text, FNM_CASEFOLD) == 0;
}

static bool matches_any(const char *pattern, const char *list, const char *separator)
{
    g_auto(GStrv) items = g_strsplit(list, separator, -1);
    for (char **item = items; *item; item++)
        if (matches(pattern, *item) && !g_str_equal(*item, "(null)"))
            return true;
    return false;
}

static bool matches_gpu(const char *pattern, const NodeGpu *gpu)
{
    if (!gpu)
        return g_ascii_strcasecmp(pattern, "none") == 0;
    return matches(pattern, gpu->model ?: "unknown") || matches(pattern, gpu->label) ||
           matches(pattern, gpu->type);
}

static bool holds_for(TermKind kind, const TermValue *value, const Subject *subject)
{
    const Node *node = subject->node;
    switch (kind) {
    case IF_NAME:
        return matches(value->text, node->name);
    case IF_PARTITION:
        return matches_any(value->text, node->partitions, ",");
    case IF_FEATURE:
        return matches_any(value->text, subject->features, ",");
    case IF_STATE:
        return matches_any(value->text, node->state, "+");
    case IF_GPU:
        return matches_gpu(value->text, subject->gpu);
    case IF_CPUS:
        return value->number == node->cpus;
    case IF_CORES:
        return value->number == node->cores;
    default:
        return value->number == (value->in_gb ? node_memory_gb(node) : node->memory_mib);
    }
}

static bool holds(const Term *term, const Subject *subject)
{
    for (guint i = 0; i < term->values->len; i++)
        if (holds_for(term->kind, &g_array_index(term->values, TermValue, i), subject))
            return true;
    return false;
}

static bool stated_by_slurm(Origin origin)
{
    return origin == ORIGIN_TYPE || origin == ORIGIN_FEATURE || origin == ORIGIN_GRES;
}

/* A size from the table goes with the name that it was looked up by. */
static void rename_gpu(NodeGpu *gpu, const char *name)
{
    gpu->model = gpu->label = name;
    gpu->model_from = ORIGIN_RULE;
    if (gpu->mig || (known(gpu->memory_gb) && gpu->memory_from != ORIGIN_TABLE))
        return;
    gpu->memory_gb = gpu_models_only_size_gb(gpu_models_read(slice_of(name)).model);
    gpu->memory_from = known(gpu->memory_gb) ? ORIGIN_TABLE : ORIGIN_UNKNOWN;
}

static void set(TermKind kind, const TermValue *value, Node *node, NodeGpu *gpu)
{
    if (kind == SET_SYSTEM) {
        node->system = value->text;
    } else if (kind == SET_HARDWARE) {
        node->hardware = value->text;
    } else if (kind == SET_CORES) {
        node->cores = value->number;
    } else if (kind == SET_GPU && gpu) {
        rename_gpu(gpu, value->text);
    } else if (kind == SET_GPU_MEMORY && gpu && !stated_by_slurm(gpu->memory_from)) {
        /* Rules outlive the hardware they were written for, so a size that Slurm states stands. */
        gpu->memory_gb = value->number;
        gpu->memory_from = ORIGIN_RULE;
    }
}

/* False if the rule hides the node. */
static bool apply(const GArray *rule, const Subject *subject, Node *node, NodeGpu *gpu)
{
    for (guint i = 0; i < rule->len; i++) {
        const Term *term = &g_array_index(rule, Term, i);
        if (term->kind == SET_HIDE)
            return false;
        if (term->kind >= SET_SYSTEM)
            set(term->kind, &g_array_index(term->values, TermValue, 0), node, gpu);
        else if (!holds(term, subject))
            break;
    }
    return true;
}

bool site_rules_apply(const SiteRules *rules, Node *node, const char *features)
{
    const Node declared = *node;
    g_autofree NodeGpu *gpus = g_new(NodeGpu, node->gpu_kinds);
    for (unsigned kind = 0; kind < node->gpu_kinds; kind++)
        gpus[kind] = node->gpus[kind];
    for (guint i = 0; i < rules->rules->len; i++)
        for (unsigned kind = 0; kind < MAX(node->gpu_kinds, 1); kind++) {
            Subject subject = {&declared, features, gpus ? &gpus[kind] : NULL};
            if (!apply(rules->rules->pdata[i], &subject, node, gpus ? &node->gpus[kind] : NULL))
                return false;
        }
    return true;
}
