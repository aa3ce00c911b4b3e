#include "commands/top/process_info.h"

#include "base/clock.h"
#include "base/sysfile.h"
#include "process/proc.h"
#include "process/process_home.h"

#include <string.h>
#include <unistd.h>

/* A process may rename itself, and its id may pass to another. */
static const double LOOK_AGAIN_S = 10, PATIENCE_S = 0.02;

enum { LONGEST_COMMAND = 32768 };

typedef struct {
    pid_t pid;
    uid_t uid;
    const char *root; /* interned */
    char *user, *command;
    ProcessHome home;
} Papers;

typedef struct {
    Papers papers;
    double asked_s, seen_s;
    double cpu_s, cpu_pct;
} Resident;

struct ProcessInfo {
    const char *sysroot;
    GHashTable *residents; /* by pid */
    Task task;
    GArray *batch; /* of Papers; the worker's while it is busy */
};

static char *read_command(const char *root, pid_t pid)
{
    char text[LONGEST_COMMAND];
    int fd = sysfile_open("%s/proc/%d/cmdline", root, pid);
    ssize_t length = sysfile_read(fd, text, sizeof text);
    sysfile_close(&fd);
    for (ssize_t i = 0; i < length; i++)
        text[i] = text[i] ?: ' ';
    return length > 0 && *g_strchomp(text) ? g_strdup(text) : NULL;
}

static void look_up(void *data)
{
    GArray *batch = data;
    for (guint i = 0; i < batch->len; i++) {
        Papers *papers = &g_array_index(batch, Papers, i);
        papers->command = read_command(papers->root, papers->pid);
        papers->home = process_home(papers->root, papers->pid);
        papers->user = i > 0 && papers[-1].uid == papers->uid ? g_strdup(papers[-1].user)
                                                              : process_user_name(papers->uid);
    }
}

static double read_cpu_s(const char *root, pid_t pid)
{
    enum { FIELDS_BEFORE_TIMES = 12 };
    char text[1024];
    int fd = sysfile_open("%s/proc/%d/stat", root, pid);
    const char *at = sysfile_read(fd, text, sizeof text) > 0 ? strrchr(text, ')') : NULL;
    sysfile_close(&fd);
    for (int i = 0; at && i < FIELDS_BEFORE_TIMES; i++)
        at = strchr(at + 1, ' ');
    if (!at)
        return NAN;
    char *rest;
    double user_ticks = (double)g_ascii_strtoull(at, &rest, 10);
    return (user_ticks + (double)g_ascii_strtoull(rest, NULL, 10)) / (double)sysconf(_SC_CLK_TCK);
}

static void papers_clear(Papers *papers)
{
    g_free(papers->user);
    g_free(papers->command);
}

static void resident_free(void *data)
{
    papers_clear(&((Resident *)data)->papers);
    g_free(data);
}

ProcessInfo *process_info_new(const char *sysroot)
{
    ProcessInfo *process_info = g_new0(ProcessInfo, 1);
    process_info->sysroot = g_intern_string(sysroot);
    process_info->residents = g_hash_table_new_full(NULL, NULL, NULL, resident_free);
    process_info->batch = g_array_new(FALSE, FALSE, sizeof(Papers));
    process_info->task = (Task){.work = look_up, .data = process_info->batch};
    return process_info;
}

/* Whether the worker is free. */
static bool collect(ProcessInfo *process_info)
{
    if (worker_pool_collect(&process_info->task) == TASK_BUSY)
        return false;
    for (guint i = 0; i < process_info->batch->len; i++) {
        Papers *papers = &g_array_index(process_info->batch, Papers, i);
        Resident *resident =
            g_hash_table_lookup(process_info->residents, GINT_TO_POINTER(papers->pid));
        papers_clear(resident ? &resident->papers : papers);
        if (resident)
            resident->papers = *papers;
    }
    g_array_set_size(process_info->batch, 0);
    return true;
}

void process_info_free(ProcessInfo *process_info)
{
    if (!collect(process_info))
        return;
    g_hash_table_unref(process_info->residents);
    g_array_unref(process_info->batch);
    g_free(process_info);
}

static Resident *follow(ProcessInfo *process_info, const char *root, pid_t pid, double now_s)
{
    Resident *resident = g_hash_table_lookup(process_info->residents, GINT_TO_POINTER(pid));
    if (!resident) {
        resident = g_new(Resident, 1);
        *resident = (Resident){.asked_s = -INFINITY, .cpu_s = NAN};
        g_hash_table_insert(process_info->residents, GINT_TO_POINTER(pid), resident);
    }
    if (resident->seen_s != now_s) {
        double cpu_s = read_cpu_s(root, pid), spent_s = cpu_s - resident->cpu_s;
        resident->cpu_pct = spent_s >= 0 ? 100 * spent_s / (now_s - resident->seen_s) : NAN;
        resident->cpu_s = cpu_s;
        resident->seen_s = now_s;
    }
    return resident;
}

static gboolean has_left(G_GNUC_UNUSED void *pid, void *resident, void *now_s)
{
    return ((Resident *)resident)->seen_s != *(double *)now_s;
}

static guint count_processes(const Gpu *gpu)
{
    return known(gpu->reading.value[METRIC_PROCESSES]) ? gpu->reading.processes->len : 0;
}

void process_info_take(ProcessInfo *process_info, const GPtrArray *gpus)
{
    bool may_ask = collect(process_info);
    double now_s = clock_now_s();
    for (guint i = 0; i < gpus->len; i++) {
        const Gpu *gpu = gpus->pdata[i];
        const char *root = gpu->backend->pids_in_sysroot ? process_info->sysroot : "";
        for (guint k = 0; k < count_processes(gpu); k++) {
            const GpuProcess *process = &g_array_index(gpu->reading.processes, GpuProcess, k);
            Resident *resident = follow(process_info, root, process->pid, now_s);
            if (may_ask && now_s - resident->asked_s >= LOOK_AGAIN_S) {
                Papers papers = {.pid = process->pid, .uid = process->uid, .root = root};
                g_array_append_val(process_info->batch, papers);
                resident->asked_s = now_s;
            }
        }
    }
    g_hash_table_foreach_remove(process_info->residents, has_left, &now_s);
    if (may_ask && process_info->batch->len > 0) {
        worker_pool_start((Task *[]){&process_info->task}, 1);
        worker_pool_wait(PATIENCE_S);
        collect(process_info);
    }
}

void process_info_show(const ProcessInfo *process_info, const GPtrArray *gpus, HostView *view)
{
    static const Resident STRANGER = {.cpu_pct = NAN};
    for (guint i = 0; i < gpus->len; i++) {
        const Gpu *gpu = gpus->pdata[i];
        view->processes_known |= known(gpu->reading.value[METRIC_PROCESSES]);
        for (guint k = 0; k < count_processes(gpu); k++) {
            const GpuProcess *process = &g_array_index(gpu->reading.processes, GpuProcess, k);
            const Resident *resident =
                g_hash_table_lookup(process_info->residents, GINT_TO_POINTER(process->pid))
                    ?: &STRANGER;
            const ProcessHome *home = &resident->papers.home;
            ProcessView row = {
                .pid = process->pid,
                .gpu = gpu->index,
                .instance = process->instance,
                .mem_mib = process->mem_mib,
                .util_pct = process->util_pct,
                .cpu_pct = resident->cpu_pct,
                .user = host_view_keep(view, resident->papers.user),
                .command = host_view_keep(view, resident->papers.command ?: process->name),
                .home = host_view_keep(view, *home->slurm_job ? home->slurm_job : home->container),
            };
            g_array_append_val(view->processes, row);
        }
    }
}
