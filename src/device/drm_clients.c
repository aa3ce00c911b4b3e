#include "device/drm_clients.h"

#include "base/clock.h"
#include "base/sysfile.h"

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

typedef struct {
    char pci_address[32];
    guint64 id; /* 0 where the kernel gives none */
    double vram_bytes;
    bool computes, draws;
} Client;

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

static double parse_bytes(const char *text)
{
    char *unit;
    double count = g_ascii_strtod(text, &unit);
    if (unit == text)
        return NAN;
    if (strstr(unit, "MiB"))
        return count * BYTES_PER_MIB;
    return strstr(unit, "KiB") || strstr(unit, "kB") ? count * 1024 : count;
}

static void parse_pair(Client *client, const char *key, const char *value)
{
    /* Three generations of name for the same bytes; a kernel may print more than one. */
    static const char *const VRAM_KEYS[] = {"drm-resident-vram", "drm-memory-vram", "vram mem",
                                            NULL};
    if (g_str_equal(key, "drm-pdev") || g_str_equal(key, "pdev"))
        g_strlcpy(client->pci_address, value, sizeof client->pci_address);
    else if (g_str_equal(key, "drm-client-id") || (g_str_equal(key, "pasid") && !client->id))
        client->id = g_ascii_strtoull(value, NULL, 10);
    else if (g_strv_contains(VRAM_KEYS, key))
        client->vram_bytes = fmax(client->vram_bytes, parse_bytes(value));
    else if (g_str_equal(key, "drm-engine-compute"))
        client->computes = g_ascii_strtod(value, NULL) > 0;
    else if (g_str_equal(key, "drm-engine-gfx"))
        client->draws = g_ascii_strtod(value, NULL) > 0;
}

static bool read_client(const char *proc, Descriptor descriptor, Client *client)
{
    *client = (Client){.vram_bytes = NAN};
    g_autofree char *text = sysfile_text("%s/%d/fdinfo/%d", proc, descriptor.pid, descriptor.fd);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        const char *key = g_strstrip(strsep(&line, ":"));
        if (line)
            parse_pair(client, key, g_strstrip(line));
    }
    return *client->pci_address;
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
static bool is_repeat(GArray *seen, guint64 id)
{
    for (guint i = 0; id && i < seen->len; i++)
        if (g_array_index(seen, guint64, i) == id)
            return true;
    g_array_append_val(seen, id);
    return false;
}

/* Another card's fdinfo is not read: that would be wasted, and could block if the card is hung. */
static bool may_be_of_card(const Descriptor *descriptor, GPtrArray *nodes)
{
    return !*descriptor->node || nodes->len == 0 ||
           g_ptr_array_find_with_equal_func(nodes, descriptor->node, g_str_equal, NULL);
}

void drm_clients_read(DrmClients *clients, const char *pci_address, GPtrArray *nodes,
                      Reading *reading)
{
    g_autoptr(GArray) descriptors = current_descriptors(clients);
    g_autoptr(GArray) seen = g_array_new(FALSE, FALSE, sizeof(guint64));
    for (guint i = 0; i < descriptors->len; i++) {
        Descriptor descriptor = g_array_index(descriptors, Descriptor, i);
        Client client;
        if (!may_be_of_card(&descriptor, nodes) ||
            !read_client(clients->proc, descriptor, &client) ||
            g_ascii_strcasecmp(client.pci_address, pci_address) != 0 || is_repeat(seen, client.id))
            continue;
        GpuProcess *process = reading_process(reading, descriptor.pid);
        /* Games and desktops use the compute queues too, but beside the graphics one. */
        process->computes |= client.computes && !client.draws;
        if (known(client.vram_bytes))
            process->mem_mib = fmax(process->mem_mib, 0) + client.vram_bytes / BYTES_PER_MIB;
    }
    for (guint i = 0; i < reading->processes->len; i++) {
        GpuProcess *process = &g_array_index(reading->processes, GpuProcess, i);
        process->mem_mib = ceil(process->mem_mib);
    }
}
