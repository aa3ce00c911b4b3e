#include "logs/log_sample.h"

#include "tabular/csv_reader.h"

enum { LONGEST_LABEL = 256 };

struct LogGpuSet {
    GHashTable *gpus;  /* a set of LogGpu, which it owns */
    GHashTable *hosts; /* the first LogGpu of each host, by the host's name */
    LogGpu *last;
};

/* If the row has a UUID, PCI address or name to go by, the index is ignored. */
static bool same_gpu(const LogGpu *gpu, Slice host, Slice key, int index)
{
    return (key.length > 0 || gpu->index == index) && slice_equal(gpu->key_cell, key) &&
           slice_equal(gpu->host_cell, host);
}

static gboolean gpu_equal(const void *left, const void *right)
{
    const LogGpu *other = right;
    return same_gpu(left, other->host_cell, other->key_cell, other->index);
}

guint log_hash_more(guint hash, Slice text)
{
    for (size_t i = 0; i < text.length; i++)
        hash = hash * 33 + (guchar)text.at[i];
    return hash;
}

static guint gpu_hash(const void *data)
{
    const LogGpu *gpu = data;
    guint start = gpu->key_cell.length > 0 ? 0 : (guint)gpu->index;
    return log_hash_more(log_hash_more(start, gpu->host_cell), gpu->key_cell);
}

static void gpu_free(void *data)
{
    LogGpu *gpu = data;
    g_free(gpu->host);
    g_free(gpu->id);
    g_free(gpu->name);
    g_free(gpu);
}

LogGpuSet *log_gpu_set_new(void)
{
    LogGpuSet *gpu_set = g_new0(LogGpuSet, 1);
    gpu_set->gpus = g_hash_table_new_full(gpu_hash, gpu_equal, gpu_free, NULL);
    gpu_set->hosts = g_hash_table_new(g_str_hash, g_str_equal);
    return gpu_set;
}

void log_gpu_set_free(LogGpuSet *gpu_set)
{
    g_hash_table_unref(gpu_set->hosts);
    g_hash_table_unref(gpu_set->gpus);
    g_free(gpu_set);
}

static Slice shortened(Slice text)
{
    return (Slice){text.at, MIN(text.length, LONGEST_LABEL)};
}

static LogGpu *add(LogGpuSet *gpu_set, const LogRow *row, Slice host, Slice key)
{
    LogGpu *gpu = g_malloc(sizeof *gpu + host.length + key.length);
    char *cells = (char *)(gpu + 1);
    *gpu = (LogGpu){
        .number = g_hash_table_size(gpu_set->gpus),
        .index = row->index,
        .host = csv_text(host),
        .id = csv_text(shortened(row->id)),
        .name = g_strdup(""),
        .host_cell = {memcpy(cells, host.at, host.length), host.length},
        .key_cell = {memcpy(cells + host.length, key.at, key.length), key.length},
    };
    const LogGpu *sibling = g_hash_table_lookup(gpu_set->hosts, gpu->host);
    gpu->host_number = sibling ? sibling->host_number : g_hash_table_size(gpu_set->hosts);
    if (!sibling)
        g_hash_table_insert(gpu_set->hosts, gpu->host, gpu);
    g_hash_table_add(gpu_set->gpus, gpu);
    return gpu;
}

const LogGpu *log_gpu_set_find(LogGpuSet *gpu_set, const LogRow *row)
{
    Slice host = shortened(row->host);
    Slice key = shortened(row->id.length > 0 || row->index >= 0 ? row->id : row->name);
    /* GPUs take turns in the same order in every tick. */
    LogGpu *gpu = gpu_set->last ? gpu_set->last->successor : NULL;
    if (!gpu || !same_gpu(gpu, host, key, row->index)) {
        LogGpu wanted = {.index = row->index, .host_cell = host, .key_cell = key};
        gpu = g_hash_table_lookup(gpu_set->gpus, &wanted);
        if (!gpu && g_hash_table_size(gpu_set->gpus) == LOG_GPU_LIMIT)
            return NULL;
        gpu = gpu ?: add(gpu_set, row, host, key);
        if (gpu_set->last)
            gpu_set->last->successor = gpu;
    }
    if (!*gpu->name && row->name.length > 0) {
        g_free(gpu->name);
        gpu->name = csv_text(shortened(row->name));
    }
    return gpu_set->last = gpu;
}

int log_gpu_compare(const LogGpu *a, const LogGpu *b)
{
    int order = strverscmp(a->host, b->host);
    if (order == 0)
        order = a->index - b->index;
    return order ?: strcmp(a->id, b->id) ?: strcmp(a->name, b->name);
}
