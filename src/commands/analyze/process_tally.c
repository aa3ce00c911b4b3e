#include "commands/analyze/process_tally.h"

#include "logs/log_cells.h"

static void process_free(void *data)
{
    LogProcess *process = data;
    g_free(process->name);
    g_free(process->gpu_id);
    g_free(process);
}

static guint key_hash(const void *data)
{
    const ProcessKey *key = data;
    guint hash = (key->host_number * 4099 + (guint)key->gpu_number) * 65599 + (guint)key->pid;
    return log_hash_more(log_hash_more(hash, key->gpu_id), key->name);
}

static gboolean key_equal(const void *left, const void *right)
{
    const ProcessKey *a = left, *b = right;
    return a->pid == b->pid && a->gpu_number == b->gpu_number && a->host_number == b->host_number &&
           slice_equal(a->gpu_id, b->gpu_id) && slice_equal(a->name, b->name);
}

ProcessTally *process_tally_new(void)
{
    ProcessTally *tally = g_new0(ProcessTally, 1);
    tally->processes = g_ptr_array_new_with_free_func(process_free);
    tally->by_key = g_hash_table_new(key_hash, key_equal);
    return tally;
}

void process_tally_free(ProcessTally *tally)
{
    g_ptr_array_unref(tally->processes);
    g_hash_table_unref(tally->by_key);
    g_free(tally);
}

static LogProcess *add_process(ProcessTally *tally, const LogGpu *gpu, ProcessKey key)
{
    if (tally->processes->len == PROCESS_TALLY_LIMIT)
        return NULL;
    LogProcess *process = g_malloc(sizeof *process + key.gpu_id.length + key.name.length);
    char *text = (char *)(process + 1);
    key.gpu_id.at = memcpy(text, key.gpu_id.at, key.gpu_id.length);
    key.name.at = memcpy(text + key.gpu_id.length, key.name.at, key.name.length);
    *process = (LogProcess){key.pid, csv_text(key.name),     csv_text(key.gpu_id),
                            gpu,     .gpu_is_certain = true, .key = key};
    g_ptr_array_add(tally->processes, process);
    g_hash_table_insert(tally->by_key, &process->key, process);
    return process;
}

static LogProcess *find_process(ProcessTally *tally, const LogGpu *gpu,
                                const ProcessListing *listing)
{
    /* A row that names its GPU lists only that GPU's processes. */
    bool is_own = *gpu->id || listing->gpu_id.length == 0;
    ProcessKey key = {gpu->host_number, is_own ? (int)gpu->number : -1, (int)listing->pid,
                      listing->gpu_id, listing->name};
    /* Processes mostly come in the same order in every tick. */
    LogProcess *process = tally->last ? tally->last->successor : NULL;
    if (!process || !key_equal(&process->key, &key))
        process = g_hash_table_lookup(tally->by_key, &key) ?: add_process(tally, gpu, key);
    if (tally->last)
        tally->last->successor = process;
    return tally->last = process;
}

static void count_process(LogProcess *process, const LogGpu *gpu, const LogTime *time,
                          double mem_mib)
{
    /* The rows of a tick's other GPUs only repeat the list. */
    if (gpu != process->first_gpu) {
        process->gpu_is_certain = false;
        if (!is_above(time->time_s, process->last.time_s))
            return;
    }
    if (process->samples++ == 0)
        process->first = *time;
    process->last = *time;
    spread_add(&process->mem_mib, mem_mib);
}

bool process_tally_add(ProcessTally *tally, const LogGpu *gpu, const LogRow *row)
{
    if (number_is_missing(row->processes))
        return true;
    for (const char *at = row->processes.at, *end = slice_end(row->processes); at < end;) {
        const char *stop = memchr(at, ';', (size_t)(end - at)) ?: end;
        ProcessListing listing;
        if (process_listing_parse(slice_trimmed(at, stop), &listing)) {
            LogProcess *process = find_process(tally, gpu, &listing);
            if (!process)
                return false;
            count_process(process, gpu, &row->sample.time, listing.mem_mib);
        } else {
            tally->unreadable++;
        }
        at = stop + 1;
    }
    return true;
}
