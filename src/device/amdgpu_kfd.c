#include "device/amdgpu_kfd.h"

#include "base/sysfile.h"

#include <stdlib.h>
#include <string.h>

/* ROCm's runtime takes a few pages on every GPU that it can see, used or not. */
static const double RUNTIME_ALONE_BYTES = 4 * BYTES_PER_MIB;

static unsigned long property(const char *properties, const char *line_start)
{
    const char *line = strstr(properties, line_start);
    return line ? strtoul(line + strlen(line_start), NULL, 10) : 0;
}

KfdGpu amdgpu_kfd_find(const char *sysroot, const char *pci_address)
{
    g_autofree char *folder = g_strconcat(sysroot, "/sys/class/kfd/kfd/topology/nodes", NULL);
    g_autoptr(GPtrArray) nodes = sysfile_list(folder, "[0-9]*");
    int ordinal = 0;
    for (guint i = 0; i < nodes->len; i++) {
        const char *node = nodes->pdata[i];
        g_autofree char *id = sysfile_text("%s/%s/gpu_id", folder, node);
        g_autofree char *text = sysfile_text("%s/%s/properties", folder, node);
        unsigned gpu_id = id ? strtoul(id, NULL, 10) : 0;
        if (gpu_id == 0 || !text)
            continue;
        g_autofree char *properties = g_strconcat("\n", text, NULL);
        unsigned long location = property(properties, "\nlocation_id ");
        g_autofree char *address =
            g_strdup_printf("%04lx:%02lx:%02lx.%lx", property(properties, "\ndomain "),
                            location >> 8, location >> 3 & 0x1f, location & 7);
        double simds = (double)property(properties, "\nsimd_count ");
        double per_unit = (double)property(properties, "\nsimd_per_cu ");
        if (g_ascii_strcasecmp(address, pci_address) == 0)
            return (KfdGpu){gpu_id, ordinal, per_unit > 0 ? simds / per_unit : 0};
        ordinal++;
    }
    return (KfdGpu){0};
}

static bool has_queue(const char *process, KfdGpu gpu)
{
    g_autofree char *folder = g_build_filename(process, "queues", NULL);
    g_autoptr(GPtrArray) queues = sysfile_list(folder, "[0-9]*");
    for (guint i = 0; i < queues->len; i++) {
        g_autofree char *id = sysfile_text("%s/%s/gpuid", folder, (char *)queues->pdata[i]);
        if (id && strtoul(id, NULL, 10) == gpu.gpu_id)
            return true;
    }
    return false;
}

/* ROCm's work is not in fdinfo, so that file's zero says nothing of such a process. */
static double read_util(const char *process, KfdGpu gpu, double by_fdinfo)
{
    g_autofree char *text = sysfile_text("%s/stats_%u/cu_occupancy", process, gpu.gpu_id);
    double pct = text && gpu.units > 0 ? ceil(100 * units_parse_number(text) / gpu.units) : NAN;
    return fmax(pct > 100 ? 100 : pct, by_fdinfo > 0 ? by_fdinfo : NAN);
}

void amdgpu_kfd_read(const char *sysroot, KfdGpu gpu, bool with_util, Reading *reading)
{
    if (gpu.gpu_id == 0)
        return;
    g_autofree char *folder = g_strconcat(sysroot, "/sys/class/kfd/kfd/proc", NULL);
    g_autoptr(GPtrArray) pids = sysfile_list(folder, "[1-9]*");
    for (guint i = 0; i < pids->len; i++) {
        g_autofree char *path = g_build_filename(folder, pids->pdata[i], NULL);
        g_autofree char *text = sysfile_text("%s/vram_%u", path, gpu.gpu_id);
        double bytes = text ? sysfile_parse_number(text, NULL) : NAN;
        bool computes = bytes > RUNTIME_ALONE_BYTES || has_queue(path, gpu);
        bytes = bytes < 0 ? NAN : bytes;
        if (!computes && !(bytes > 0))
            continue;
        GpuProcess *process = reading_process(reading, (pid_t)strtol(pids->pdata[i], NULL, 10));
        process->computes |= computes;
        process->mem_mib = fmax(process->mem_mib, reading_mib(bytes));
        if (with_util && computes)
            process->util_pct = read_util(path, gpu, process->util_pct);
    }
}
