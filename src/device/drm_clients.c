#include "device/drm_clients.h"

#include "base/clock.h"
#include "base/sysfile.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Looking at every descriptor of every process is slow, so new clients are sought only so often. */
static const double RESCAN_AFTER_S = 1;

typedef struct {
    pid_t pid;
    int fd;
    char node[16]; /* such as "renderD128"; "" if its link cannot be read */
} Descriptor;

struct DrmClients {
    char *proc;
    GMutex lock;
    GArray *descriptors; /* replaced whole, never changed */
    double scanned_s;
};

DrmClients *drm_clients_new(const char *sysroot)
{
    DrmClients *clients = g_new0(DrmClients, 1);
    clients->proc = g_strconcat(sysroot, "/proc", NULL);
    clients->descriptors = g_array_new(FALSE, FALSE, sizeof(Descriptor));
    clients->scanned_s = -INFINITY;
    g_mutex_init(&clients->lock);
    return clients;
}

void drm_clients_free(DrmClients *clients)
{
    g_mutex_clear(&clients->lock);
    g_array_unref(clients->descriptors);
    g_free(clients->proc);
    g_free(clients);
}

bool drm_clients_are_all_seen(const DrmClients *clients)
{
    /* The kernel's own threads show only outside a container. To list their descriptors takes one
     * capability and to follow them another; access() would overlook both unless we are root. */
    g_autofree char *name = sysfile_text("%s/2/comm", clients->proc);
    int folder = sysfile_open("%s/2/fd", clients->proc);
    bool listed = folder >= 0;
    sysfile_close(&folder);
    g_autofree char *link = g_build_filename(clients->proc, "2/root", NULL);
    char target[2];
    bool refused = readlink(link, target, sizeof target) < 0 && errno == EACCES;
    return g_strcmp0(name, "kthreadd") == 0 && listed && !refused;
}

static bool read_client(const char *proc, Descriptor descriptor, DrmClient *client)
{
    g_autofree char *text = sysfile_text("%s/%d/fdinfo/%d", proc, descriptor.pid, descriptor.fd);
    bool found = drm_fdinfo_parse(text, client);
    client->pid = descriptor.pid;
    return found;
}

/* The link is far cheaper to read than the file, and rules out nearly every descriptor. */
static bool may_be_drm(const char *proc, Descriptor *descriptor)
{
    g_autofree char *link = g_strdup_printf("%s/%d/fd/%d", proc, descriptor->pid, descriptor->fd);
    char target[32] = "";
    if (readlink(link, target, sizeof target - 1) < 0)
        return true;
    g_strlcpy(descriptor->node, basename(target), sizeof descriptor->node);
    return g_str_has_prefix(target, "/dev/dri/");
}

static GArray *scan(const char *proc)
{
    GArray *found = g_array_new(FALSE, FALSE, sizeof(Descriptor));
    g_autoptr(GPtrArray) pids = sysfile_list(proc, "[1-9]*");
    for (guint i = 0; i < pids->len; i++) {
        g_autofree char *folder = g_build_filename(proc, pids->pdata[i], "fdinfo", NULL);
        g_autoptr(GPtrArray) fds = sysfile_list(folder, "[0-9]*");
        for (guint j = 0; j < fds->len; j++) {
            Descriptor descriptor = {(pid_t)strtol(pids->pdata[i], NULL, 10),
                                     (int)strtol(fds->pdata[j], NULL, 10), ""};
            if (may_be_drm(proc, &descriptor))
                g_array_append_val(found, descriptor);
        }
    }
    return found;
}

/* The scan reads no fdinfo, so the lock is never held by a thread that a wedged GPU can block. */
static GArray *current_descriptors(DrmClients *clients)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&clients->lock);
    if (clock_now_s() - clients->scanned_s >= RESCAN_AFTER_S) {
        g_array_unref(clients->descriptors);
        clients->descriptors = scan(clients->proc);
        clients->scanned_s = clock_now_s();
    }
    return g_array_ref(clients->descriptors);
}

/* dup and fork show one client under many descriptors and processes. The first has it. */
static bool is_repeat(const GArray *found, guint64 id)
{
    for (guint i = 0; id && i < found->len; i++)
        if (g_array_index(found, DrmClient, i).id == id)
            return true;
    return false;
}

/* Another card's fdinfo is not read: that would be wasted, and could block if the card is hung. */
static bool may_be_of_card(const Descriptor *descriptor, GPtrArray *nodes)
{
    return !*descriptor->node || nodes->len == 0 ||
           g_ptr_array_find_with_equal_func(nodes, descriptor->node, g_str_equal, NULL);
}

GArray *drm_clients_read(DrmClients *clients, const DrmCard *card)
{
    g_autoptr(GArray) descriptors = current_descriptors(clients);
    GArray *found = g_array_new(FALSE, FALSE, sizeof(DrmClient));
    for (guint i = 0; i < descriptors->len; i++) {
        Descriptor descriptor = g_array_index(descriptors, Descriptor, i);
        DrmClient client;
        if (may_be_of_card(&descriptor, card->nodes) &&
            read_client(clients->proc, descriptor, &client) &&
            g_ascii_strcasecmp(client.pci_address, card->pci_address) == 0 &&
            !is_repeat(found, client.id))
            g_array_append_val(found, client);
    }
    return found;
}

void drm_clients_list(const GArray *found, const DrmLoad *load, bool in_host_memory,
                      Reading *reading)
{
    for (guint i = 0; i < found->len; i++) {
        const DrmClient *client = &g_array_index(found, DrmClient, i);
        GpuProcess *process = reading_process(reading, client->pid);
        process->computes |= drm_fdinfo_computes(client);
        double bytes = in_host_memory ? client->host_bytes : client->vram_bytes;
        if (known(bytes))
            process->mem_mib = fmax(process->mem_mib, 0) + bytes / BYTES_PER_MIB;
    }
    for (guint i = 0; i < reading->processes->len; i++) {
        GpuProcess *process = &g_array_index(reading->processes, GpuProcess, i);
        process->mem_mib = ceil(process->mem_mib);
        process->util_pct = load ? drm_load_of_process(load, process->pid) : NAN;
    }
    reading->value[METRIC_PROCESSES] = reading->processes->len;
}
