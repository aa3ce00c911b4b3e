#include "device/drm_clients.h"

#include "base/clock.h"
#include "base/sysfile.h"
#include "base/units.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static double parse_bytes(const char *text)
{
    char *unit;
    double count = sysfile_parse_number(text, &unit);
    if (!(count >= 0))
        return NAN;
    if (strstr(unit, "MiB"))
        return count * BYTES_PER_MIB;
    return strstr(unit, "KiB") || strstr(unit, "kB") ? count * 1024 : count;
}

static const char *after(const char *key, const char *prefix)
{
    return g_str_has_prefix(key, prefix) ? key + strlen(prefix) : NULL;
}

static const DrmEngine *drm_fdinfo_engine(const DrmClient *client, const char *name)
{
    for (unsigned i = 0; i < client->engine_count; i++)
        if (g_str_equal(client->engines[i].name, name))
            return &client->engines[i];
    return NULL;
}

static void parse_engine(DrmClient *client, const char *key, const char *value)
{
    const char *capacity = after(key, "drm-engine-capacity-"),
               *clock = after(key, "drm-total-cycles-");
    const char *name = capacity ?: clock ?: after(key, "drm-engine-") ?: after(key, "drm-cycles-");
    if (!name)
        return;
    DrmEngine *engine = (DrmEngine *)drm_fdinfo_engine(client, name);
    if (!engine && client->engine_count == DRM_MOST_ENGINES)
        return;
    if (!engine) {
        engine = &client->engines[client->engine_count++];
        *engine = (DrmEngine){.clock = NAN, .capacity = 1};
        g_strlcpy(engine->name, name, sizeof engine->name);
    }
    double number = fmax(sysfile_parse_number(value, NULL), 0);
    if (capacity)
        engine->capacity = fmax(number, 1);
    else if (clock)
        engine->clock = number;
    else
        engine->busy = number;
    client->timed = true;
}

static void add_bytes(double *sum, const char *value)
{
    double bytes = parse_bytes(value);
    if (known(bytes))
        *sum = fmax(*sum, 0) + bytes;
}

static void parse_pair(DrmClient *client, const char *key, const char *value)
{
    /* amdgpu has had three names for the same bytes, and may print more than one. */
    static const char *const VRAM_KEYS[] = {"drm-resident-vram", "drm-memory-vram", "vram mem",
                                            NULL};
    static const char *const HOST_KEYS[] = {"drm-resident-system0", "drm-resident-system",
                                            "drm-resident-gtt", NULL};
    if (g_str_equal(key, "drm-pdev") || g_str_equal(key, "pdev"))
        g_strlcpy(client->pci_address, value, sizeof client->pci_address);
    else if (g_str_equal(key, "drm-client-id") || (g_str_equal(key, "pasid") && !client->id))
        client->id = g_ascii_strtoull(value, NULL, 10);
    else if (g_str_equal(key, "drm-driver"))
        client->timed |= g_str_equal(value, "amdgpu");
    else if (g_strv_contains(VRAM_KEYS, key))
        client->vram_bytes = fmax(client->vram_bytes, parse_bytes(value));
    else if (after(key, "drm-resident-vram") || after(key, "drm-resident-local"))
        add_bytes(&client->vram_bytes, value); /* a region for each tile */
    else if (g_strv_contains(HOST_KEYS, key))
        add_bytes(&client->host_bytes, value);
    else
        parse_engine(client, key, value);
}

bool drm_fdinfo_parse(char *text, DrmClient *client)
{
    *client = (DrmClient){.vram_bytes = NAN, .host_bytes = NAN};
    for (char *line; (line = strsep(&text, "\n"));) {
        const char *key = g_strstrip(strsep(&line, ":"));
        if (line)
            parse_pair(client, key, g_strstrip(line));
    }
    return *client->pci_address;
}

static bool has_used(const DrmClient *client, const char *name)
{
    const DrmEngine *engine = drm_fdinfo_engine(client, name);
    return engine && engine->busy > 0;
}

/* Whether it computes. Games and desktops use the compute queues too, but beside the graphics one.
 */
static bool drm_fdinfo_computes(const DrmClient *client)
{
    return (has_used(client, "compute") || has_used(client, "ccs")) &&
           !(has_used(client, "gfx") || has_used(client, "render") || has_used(client, "rcs"));
}

/* Drivers add to a count when a job ends, so a shorter span would show little but that. */
static const double LEAST_SPAN_S = 0.04;

enum { ANY_PID = -1 };

/* A client that has used no engine has one of these without a name. */
typedef struct {
    pid_t pid;
    const char *engine; /* interned */
    double pct;
} Share;

struct DrmLoad {
    GArray *last; /* of DrmClient */
    double last_s;
    GArray *shares;
    bool has_span;
};

DrmLoad *drm_load_new(void)
{
    DrmLoad *load = g_new(DrmLoad, 1);
    *load = (DrmLoad){g_array_new(FALSE, FALSE, sizeof(DrmClient)), NAN,
                      g_array_new(FALSE, FALSE, sizeof(Share)), false};
    return load;
}

void drm_load_free(DrmLoad *load)
{
    g_array_unref(load->last);
    g_array_unref(load->shares);
    g_free(load);
}

static const DrmClient *find_client(const GArray *clients, guint64 id)
{
    for (guint i = 0; id && i < clients->len; i++)
        if (g_array_index(clients, DrmClient, i).id == id)
            return &g_array_index(clients, DrmClient, i);
    return NULL;
}

static void add_shares(GArray *shares, DrmClient *client, const DrmClient *before, double span_s)
{
    Share share = {client->pid, NULL, 0};
    g_array_append_val(shares, share);
    for (unsigned i = 0; i < client->engine_count; i++) {
        DrmEngine *engine = &client->engines[i];
        const DrmEngine *old = drm_fdinfo_engine(before, engine->name);
        double old_busy = old ? old->busy : 0;
        double span =
            known(engine->clock) ? engine->clock - (old ? old->clock : NAN) : span_s * 1e9;
        /* A count may step back for a while, and the kernel asks us to keep the larger. */
        engine->busy = fmax(engine->busy, old_busy);
        share.engine = g_intern_string(engine->name);
        share.pct = 100 * (engine->busy - old_busy) / span / engine->capacity;
        if (span > 0)
            g_array_append_val(shares, share);
    }
}

void drm_load_update(DrmLoad *load, const GArray *clients, double at_s)
{
    double span_s = at_s - load->last_s;
    if (span_s < LEAST_SPAN_S)
        return;
    g_autoptr(GArray) before = load->last;
    load->last = g_array_new(FALSE, FALSE, sizeof(DrmClient));
    g_array_append_vals(load->last, clients->data, clients->len);
    load->last_s = at_s;
    load->has_span = known(span_s);
    g_array_set_size(load->shares, 0);
    for (guint i = 0; i < load->last->len; i++) {
        DrmClient *client = &g_array_index(load->last, DrmClient, i);
        const DrmClient *old = find_client(before, client->id);
        if (old && client->timed)
            add_shares(load->shares, client, old, span_s);
    }
}

static double sum_of(const DrmLoad *load, pid_t pid, const char *engine)
{
    double pct = 0;
    for (guint i = 0; i < load->shares->len; i++) {
        const Share *share = &g_array_index(load->shares, Share, i);
        if (share->engine == engine && (pid == ANY_PID || share->pid == pid))
            pct += share->pct;
    }
    return round(fmin(pct, 100));
}

double drm_load_of_process(const DrmLoad *load, pid_t pid)
{
    double most = NAN;
    for (guint i = 0; i < load->shares->len; i++) {
        const Share *share = &g_array_index(load->shares, Share, i);
        if (pid == ANY_PID || share->pid == pid)
            most = fmax(most, sum_of(load, pid, share->engine));
    }
    return most;
}

double drm_load_of_card(const DrmLoad *load)
{
    return load->has_span && load->last->len == 0 ? 0 : drm_load_of_process(load, ANY_PID);
}

double drm_load_of_video(const DrmLoad *load)
{
    if (!known(drm_load_of_card(load)))
        return NAN;
    return fmax(sum_of(load, ANY_PID, g_intern_string("video")),
                sum_of(load, ANY_PID, g_intern_string("vcs")));
}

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
