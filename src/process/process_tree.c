#include "process/process_tree.h"

#include "base/clock.h"
#include "base/sysfile.h"
#include "process/proc.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A scan of /proc takes at most this share of the time, on a machine with many processes. */
static const double SCAN_SHARE = 0.001;

enum { MOST_DEPTH = 1000 };

struct ProcessTree {
    pid_t root;
    double root_started_s, attached_s;
    bool root_is_alive;
    GHashTable *members; /* start times, by pid */
    GHashTable *scanned; /* the pids of the last scan */
    long newest_pid;
    double scan_from_s;
};

static bool is_member(const ProcessTree *tree, pid_t pid, const ProcessStat *stat)
{
    const double *started_s = g_hash_table_lookup(tree->members, GINT_TO_POINTER(pid));
    return started_s && *started_s == stat->started_s;
}

static void add_member(ProcessTree *tree, pid_t pid, const ProcessStat *stat)
{
    double *started_s = g_new(double, 1);
    *started_s = stat->started_s;
    g_hash_table_insert(tree->members, GINT_TO_POINTER(pid), started_s);
}

/* We may have been started by the process that we watch, and are no part of it. The depth is
 * bounded, since ids that are reused during the walk could form a loop. */
static bool admit(ProcessTree *tree, pid_t pid, int depth)
{
    ProcessStat stat;
    if (pid <= 0 || pid == getpid() || depth > MOST_DEPTH || !process_stat(pid, &stat))
        return false;
    if (is_member(tree, pid, &stat))
        return true;
    if (stat.started_s < tree->root_started_s)
        return false;
    /* One whose parent ended before it was seen is still in the process group that the root leads.
     */
    bool is_orphan = stat.group == tree->root && process_tree_is_new(tree, &stat);
    if (!is_orphan && !admit(tree, stat.parent, depth + 1))
        return false;
    if (!stat.ended)
        add_member(tree, pid, &stat);
    return true;
}

bool process_tree_has(ProcessTree *tree, pid_t pid)
{
    return admit(tree, pid, 0);
}

/* The last field of /proc/loadavg. */
static long read_newest_pid(void)
{
    g_autofree char *text = sysfile_text("/proc/loadavg");
    const char *field = text ? strrchr(text, ' ') : NULL;
    return field ? strtol(field, NULL, 10) : 0;
}

static void scan(ProcessTree *tree)
{
    double began_s = clock_now_s();
    long newest_pid = began_s < tree->scan_from_s ? tree->newest_pid : read_newest_pid();
    if (began_s < tree->scan_from_s || (newest_pid && newest_pid == tree->newest_pid))
        return;
    tree->newest_pid = newest_pid;
    g_autoptr(GHashTable) before = tree->scanned;
    tree->scanned = g_hash_table_new(NULL, NULL);
    g_autoptr(GDir) proc = g_dir_open("/proc", 0, NULL);
    for (const char *name; proc && (name = g_dir_read_name(proc));) {
        pid_t pid = (pid_t)strtol(name, NULL, 10);
        g_hash_table_add(tree->scanned, GINT_TO_POINTER(pid));
        if (!g_hash_table_contains(before, GINT_TO_POINTER(pid)))
            admit(tree, pid, 0);
    }
    /* The first scan reads every process, and says nothing of the later ones' cost. */
    if (g_hash_table_size(before) > 0)
        tree->scan_from_s = began_s + (clock_now_s() - began_s) / SCAN_SHARE;
}

static gboolean has_ended(void *pid, void *started_s, G_GNUC_UNUSED void *unused)
{
    return !process_is_alive(GPOINTER_TO_INT(pid), *(double *)started_s);
}

bool process_tree_update(ProcessTree *tree)
{
    bool root_was_alive = tree->root_is_alive;
    tree->root_is_alive = root_was_alive && process_is_alive(tree->root, tree->root_started_s);
    if (root_was_alive != tree->root_is_alive)
        tree->scan_from_s = 0;
    scan(tree);
    /* While the root lives, the end of others changes nothing, and there may be hundreds. */
    if (tree->root_is_alive && g_hash_table_size(tree->members) <= g_hash_table_size(tree->scanned))
        return false;
    return g_hash_table_foreach_remove(tree->members, has_ended, NULL) > 0 ||
           root_was_alive != tree->root_is_alive;
}

static pid_t read_thread_group(pid_t pid)
{
    g_autofree char *status = sysfile_text("/proc/%d/status", pid);
    const char *line = status ? strstr(status, "\nTgid:") : NULL;
    return line ? (pid_t)strtol(line + strlen("\nTgid:"), NULL, 10) : pid;
}

static bool check_root(pid_t root, ProcessStat *stat, GError **error)
{
    if (!process_stat(root, stat) || stat->ended)
        return error_fail(
            error,
            "there is no running process %d; it may have ended, or be hidden from this "
            "user or container",
            root);
    pid_t group = read_thread_group(root);
    if (group != root)
        return error_usage(error, "%d is a thread; give the id of its process, %d", root, group);
    if (root == getpid())
        return error_usage(error, "%d is gpugauge itself", root);
    return true;
}

ProcessTree *process_tree_new(pid_t root, GError **error)
{
    ProcessStat stat;
    if (!check_root(root, &stat, error))
        return NULL;
    ProcessTree *tree = g_new(ProcessTree, 1);
    *tree = (ProcessTree){root,
                          stat.started_s,
                          process_clock_s(),
                          true,
                          g_hash_table_new_full(NULL, NULL, NULL, g_free),
                          .scanned = g_hash_table_new(NULL, NULL)};
    add_member(tree, root, &stat);
    scan(tree);
    return tree;
}

void process_tree_free(ProcessTree *tree)
{
    g_hash_table_unref(tree->members);
    g_hash_table_unref(tree->scanned);
    g_free(tree);
}

double process_tree_started_s(const ProcessTree *tree)
{
    return tree->root_started_s;
}

bool process_tree_is_new(const ProcessTree *tree, const ProcessStat *stat)
{
    return stat->started_s > tree->attached_s;
}

bool process_tree_has_new_member(const ProcessTree *tree)
{
    GHashTableIter members;
    g_hash_table_iter_init(&members, tree->members);
    for (void *started_s; g_hash_table_iter_next(&members, NULL, &started_s);)
        if (*(double *)started_s > tree->attached_s)
            return true;
    return false;
}

bool process_tree_root_is_alive(const ProcessTree *tree)
{
    return tree->root_is_alive;
}

guint process_tree_size(const ProcessTree *tree)
{
    return g_hash_table_size(tree->members);
}
