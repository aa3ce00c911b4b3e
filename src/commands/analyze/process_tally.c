#include "commands/analyze/process_tally.h"

#include "logs/log_cells.h"
#include "tabular/csv_reader.h"
#include "tabular/number_text.h"

static void process_free(void *data)
{
    LogProcess *process = data;
    g_free(process->name);
    g_free(process->gpu_id);
    g_free(process);
}

ProcessTally *process_tally_new(void)
{
    ProcessTally *tally = g_new0(ProcessTally, 1);
    tally->processes = g_ptr_array_new_with_free_func(process_free);
    tally->by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    tally->key = g_string_new("");
    return tally;
}

void process_tally_free(ProcessTally *tally)
{
    g_ptr_array_unref(tally->processes);
    g_hash_table_unref(tally->by_key);
    g_string_free(tally->key, TRUE);
    g_free(tally);
}

static LogProcess *find(ProcessTally *tally, const LogGpu *gpu, const ProcessListing *listing)
{
    /* A row that names its GPU lists only that GPU's processes. */
    bool is_own = *gpu->id || listing->gpu_id.length == 0;
    GString *key = tally->key;
    char numbers[48];
    g_snprintf(numbers, sizeof numbers, "%u;%d;%d;", gpu->host_number,
               is_own ? (int)gpu->number : -1, (int)listing->pid);
    g_string_assign(key, numbers);
    g_string_append_len(key, listing->gpu_id.at, (gssize)listing->gpu_id.length);
    g_string_append_c(key, ';');
    g_string_append_len(key, listing->name.at, (gssize)listing->name.length);

    LogProcess *process = g_hash_table_lookup(tally->by_key, key->str);
    if (process || tally->processes->len == PROCESS_TALLY_LIMIT)
        return process;
    process = g_new(LogProcess, 1);
    *process = (LogProcess){(int)listing->pid, csv_text(listing->name), csv_text(listing->gpu_id),
                            gpu, .gpu_is_certain = true};
    g_ptr_array_add(tally->processes, process);
    g_hash_table_insert(tally->by_key, g_strdup(key->str), process);
    return process;
}

static void count(LogProcess *process, const LogGpu *gpu, const LogTime *time, double mem_mib)
{
    /* The rows of a tick's other GPUs only repeat the list. */
    if (gpu != process->first_gpu) {
        process->gpu_is_certain = false;
        if (!(time->time_s > process->last.time_s))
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
            LogProcess *process = find(tally, gpu, &listing);
            if (!process)
                return false;
            count(process, gpu, &row->sample.time, listing.mem_mib);
        } else {
            tally->unreadable++;
        }
        at = stop + 1;
    }
    return true;
}
