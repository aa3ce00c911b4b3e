#include "device/amdgpu_kfd.h"

#include "base/sysfile.h"
#include "base/units.h"

#include <stdlib.h>
#include <string.h>

/* ROCm's runtime takes a few pages on every GPU that it can see, used or not. */
static const double RUNTIME_ALONE_BYTES = 4 * BYTES_PER_MIB;

enum { PCI_FUNCTION_MASK = 7 };

/* `properties` is lines of "key value", with a newline before the first. */
static guint64 property(const char *properties, const char *key)
{
    g_autofree char *start = g_strconcat("\n", key, " ", NULL);
    const char *line = strstr(properties, start);
    return line ? g_ascii_strtoull(line + strlen(start), NULL, 10) : 0;
}

static const DrmCard *card_at(const GPtrArray *cards, unsigned domain, unsigned location)
{
    g_autofree char *address = g_strdup_printf("%04x:%02x:%02x.%x", domain, location >> 8 & 0xff,
                                               location >> 3 & 0x1f, location & PCI_FUNCTION_MASK);
    return drm_card_find(cards, address);
}

/* A partition has its number where a PCI address has the function. */
static const DrmCard *card_of_node(const GPtrArray *cards, const char *properties)
{
    unsigned domain = property(properties, "domain");
    unsigned location = property(properties, "location_id");
    return card_at(cards, domain, location)
               ?: card_at(cards, domain, location & ~PCI_FUNCTION_MASK);
}

static KfdNode parse_node(unsigned gpu_id, const char *properties)
{
    double simds = (double)property(properties, "simd_count");
    double per_unit = (double)property(properties, "simd_per_cu");
    KfdNode node = {gpu_id, .ordinal = -1, .unique_id = property(properties, "unique_id"),
                    .units = per_unit > 0 ? simds / per_unit : 0};
    unsigned minor = property(properties, "drm_render_minor");
    if (minor)
        g_snprintf(node.render_node, sizeof node.render_node, "renderD%u", minor);
    return node;
}

/* ROCm skips a node whose device file a container was not given. */
static bool has_device_file(const char *sysroot, const KfdNode *node)
{
    g_autofree char *folder = g_strconcat(sysroot, "/dev/dri", NULL);
    g_autofree char *file = g_build_filename(folder, node->render_node, NULL);
    return !g_file_test(folder, G_FILE_TEST_IS_DIR) || g_file_test(file, G_FILE_TEST_EXISTS);
}

/* In the mode CPX, each compute die is a partition. */
static unsigned count_compute_dies(const DrmCard *card)
{
    switch (card->device_id) {
    case 0x74a0: /* MI300A */
        return 6;
    case 0x74a2: /* MI308X */
    case 0x74a8:
    case 0x74b6:
    case 0x74bc:
        return 4;
    default:
        return 8;
    }
}

static unsigned partitions_by_mode(const DrmCard *card)
{
    static const char *const MODES[] = {"SPX", "DPX", "TPX", "QPX"};
    g_autofree char *mode = sysfile_text("%s/current_compute_partition", card->path);
    for (unsigned i = 0; i < G_N_ELEMENTS(MODES); i++)
        if (g_strcmp0(mode, MODES[i]) == 0)
            return i + 1;
    return g_strcmp0(mode, "CPX") == 0 ? count_compute_dies(card) : 1;
}

KfdGpu amdgpu_kfd_find(const char *sysroot, const GPtrArray *cards, const DrmCard *card)
{
    g_autofree char *folder = g_strconcat(sysroot, "/sys/class/kfd/kfd/topology/nodes", NULL);
    g_autoptr(GPtrArray) names = sysfile_list(folder, "[0-9]*");
    KfdGpu gpu = {0};
    int ordinal = 0;
    bool any_refused = false;
    for (guint i = 0; i < names->len; i++) {
        const char *name = names->pdata[i];
        g_autofree char *id = sysfile_text("%s/%s/gpu_id", folder, name);
        unsigned gpu_id = id ? strtoul(id, NULL, 10) : 0;
        if (id && gpu_id == 0) /* a CPU */
            continue;
        g_autofree char *text = sysfile_text("%s/%s/properties", folder, name);
        if (!id || !text) {
            any_refused = true;
            continue;
        }
        g_autofree char *properties = g_strconcat("\n", text, NULL);
        KfdNode node = parse_node(gpu_id, properties);
        if (has_device_file(sysroot, &node))
            node.ordinal = ordinal++;
        if (card_of_node(cards, properties) == card && gpu.count < MAX_PARTITIONS)
            gpu.nodes[gpu.count++] = node;
    }
    unsigned expected = any_refused ? partitions_by_mode(card) : 1;
    gpu.partitions = MAX(gpu.count, expected);
    gpu.fenced = any_refused && gpu.count < gpu.partitions;
    return gpu;
}

static bool has_queue(const char *process, const KfdGpu *gpu)
{
    g_autofree char *folder = g_build_filename(process, "queues", NULL);
    g_autoptr(GPtrArray) queues = sysfile_list(folder, "[0-9]*");
    for (guint i = 0; i < queues->len; i++) {
        g_autofree char *id = sysfile_text("%s/%s/gpuid", folder, (char *)queues->pdata[i]);
        for (unsigned n = 0; id && n < gpu->count; n++)
            if (strtoul(id, NULL, 10) == gpu->nodes[n].gpu_id)
                return true;
    }
    return false;
}

static double read_bytes(const char *process, const KfdNode *node)
{
    g_autofree char *text = sysfile_text("%s/vram_%u", process, node->gpu_id);
    double bytes = text ? sysfile_parse_number(text, NULL) : NAN;
    return bytes >= 0 ? bytes : NAN;
}

/* ROCm's work is not in fdinfo, so that file's zero says nothing of such a process. */
static double read_util(const char *process, const KfdGpu *gpu, double by_fdinfo)
{
    double occupied = NAN, units = gpu->nodes[0].units * gpu->partitions;
    for (unsigned n = 0; n < gpu->count; n++) {
        g_autofree char *text =
            sysfile_text("%s/stats_%u/cu_occupancy", process, gpu->nodes[n].gpu_id);
        occupied = sum_known(occupied, text ? units_parse_number(text) : NAN);
    }
    double pct = units > 0 ? ceil(100 * occupied / units) : NAN;
    return max_known(is_above(pct, 100) ? 100 : pct, is_above(by_fdinfo, 0) ? by_fdinfo : NAN);
}

static void add_process(const char *path, pid_t pid, const KfdGpu *gpu, bool with_util,
                        Reading *reading)
{
    double bytes = NAN;
    bool computes = false;
    for (unsigned n = 0; n < gpu->count; n++) {
        double on_node = read_bytes(path, &gpu->nodes[n]);
        computes |= is_above(on_node, RUNTIME_ALONE_BYTES);
        bytes = sum_known(bytes, on_node);
    }
    computes = computes || has_queue(path, gpu);
    if (!computes && !is_above(bytes, 0))
        return;
    GpuProcess *process = reading_process(reading, pid);
    process->computes |= computes;
    process->mem_mib = max_known(process->mem_mib, reading_mib(bytes));
    if (with_util && computes)
        process->util_pct = read_util(path, gpu, process->util_pct);
}

void amdgpu_kfd_read(const char *sysroot, const KfdGpu *gpu, bool with_util, Reading *reading)
{
    if (gpu->count == 0)
        return;
    g_autofree char *folder = g_strconcat(sysroot, "/sys/class/kfd/kfd/proc", NULL);
    g_autoptr(GPtrArray) pids = sysfile_list(folder, "[1-9]*");
    for (guint i = 0; i < pids->len; i++) {
        g_autofree char *path = g_build_filename(folder, pids->pdata[i], NULL);
        add_process(path, (pid_t)strtol(pids->pdata[i], NULL, 10), gpu, with_util, reading);
    }
}
