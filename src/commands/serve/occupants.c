#include "commands/serve/occupants.h"

#include "commands/serve/page.h"

/* A process, or a job. */
typedef struct {
    const Occupant *first;
    double mem_mib, util_pct;
    unsigned processes;
} Share;

typedef enum { COLUMN_COUNT, COLUMN_MEMORY, COLUMN_UTIL, COLUMN_OMITTED, COLUMNS } Column;

typedef struct {
    bool by_job;
    struct {
        const char *name, *help;
    } families[COLUMNS];
} Listing;

static const Listing JOBS = {
    true,
    {{"gpugauge_job_processes", "The job's processes on the GPU."},
     {"gpugauge_job_memory_used_bytes", "The job's memory on the GPU."},
     {"gpugauge_job_utilization_ratio", "The job's share of the GPU's time."},
     {"gpugauge_jobs_omitted", "Jobs on the GPU that are too many to list."}},
};

static const Listing PROCESSES = {
    false,
    {{"gpugauge_process_info", "A process on the GPU."},
     {"gpugauge_process_memory_used_bytes", "The process's memory on the GPU."},
     {"gpugauge_process_utilization_ratio", "The process's share of the GPU's time."},
     {"gpugauge_processes_omitted", "Processes on the GPU that are too many to list."}},
};

static Share *find_job(GArray *shares, const ProcessHome *home)
{
    for (guint i = 0; i < shares->len; i++) {
        Share *share = &g_array_index(shares, Share, i);
        if (g_str_equal(share->first->home.slurm_job, home->slurm_job) &&
            g_str_equal(share->first->home.container, home->container))
            return share;
    }
    return NULL;
}

static int by_memory(const void *one, const void *other)
{
    const Share *a = one, *b = other;
    double a_mib = fmax(a->mem_mib, -1), b_mib = fmax(b->mem_mib, -1);
    return (a_mib < b_mib) - (a_mib > b_mib) ?: a->first->process.pid - b->first->process.pid;
}

static GArray *shares_of(const Card *card, bool by_job)
{
    GArray *shares = g_array_new(FALSE, FALSE, sizeof(Share));
    for (guint i = 0; card->occupants && i < card->occupants->len; i++) {
        const Occupant *occupant = &g_array_index(card->occupants, Occupant, i);
        if (by_job && !*occupant->home.slurm_job && !*occupant->home.container)
            continue;
        Share own = {occupant, occupant->process.mem_mib, occupant->process.util_pct, 1};
        Share *job = by_job ? find_job(shares, &occupant->home) : NULL;
        if (job) {
            job->mem_mib += own.mem_mib;
            job->util_pct += own.util_pct;
            job->processes++;
        } else {
            g_array_append_val(shares, own);
        }
    }
    g_array_sort(shares, by_memory);
    return shares;
}

static void add_share(Family *family, const Card *card, const Share *share, bool by_job,
                      Column column)
{
    const Occupant *occupant = share->first;
    double values[COLUMNS] = {share->processes, share->mem_mib * BYTES_PER_MIB,
                              share->util_pct / 100};
    Label pid = units_label("%d", occupant->process.pid);
    Label mig = units_label("%d", occupant->process.instance);
    if (by_job)
        page_add(family,
                 LABELS("uuid", card->id, "slurm_job", occupant->home.slurm_job, "container_id",
                        occupant->home.container),
                 values[column]);
    else if (column == COLUMN_COUNT)
        page_add(family,
                 LABELS("uuid", card->id, "pid", pid.text, "user", occupant->user, "command",
                        occupant->process.name, "slurm_job", occupant->home.slurm_job,
                        "container_id", occupant->home.container, "mig_id",
                        occupant->process.instance < 0 ? NULL : mig.text),
                 1);
    else
        page_add(family, LABELS("uuid", card->id, "pid", pid.text), values[column]);
}

static void append_listing(GString *out, const Snapshot *snapshot, const Listing *listing)
{
    g_autoptr(GPtrArray) lists = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    for (guint i = 0; i < snapshot->cards->len; i++)
        g_ptr_array_add(lists, shares_of(snapshot_card(snapshot, i), listing->by_job));
    for (Column column = 0; column < COLUMNS; column++) {
        Family family = page_family(out, listing->families[column].name, PAGE_GAUGE,
                                    listing->families[column].help);
        for (guint i = 0; i < lists->len; i++) {
            const Card *card = snapshot_card(snapshot, i);
            const GArray *shares = lists->pdata[i];
            guint listed = MIN(shares->len, OCCUPANTS_MOST_PER_GPU);
            if (column == COLUMN_OMITTED && card->occupants)
                page_add(&family, LABELS("uuid", card->id), shares->len - listed);
            for (guint n = 0; column != COLUMN_OMITTED && n < listed; n++)
                add_share(&family, card, &g_array_index(shares, Share, n), listing->by_job, column);
        }
    }
}

void occupants_append_jobs(GString *out, const Snapshot *snapshot)
{
    append_listing(out, snapshot, &JOBS);
}

void occupants_append_processes(GString *out, const Snapshot *snapshot)
{
    append_listing(out, snapshot, &PROCESSES);
}
