#include "device/select.h"

#include <string.h>

static bool parse_index(const char *text, guint64 *index)
{
    return g_ascii_string_to_unsigned(text, 10, 0, G_MAXINT, index, NULL);
}

static bool begins(const char *uuid, const char *entry)
{
    return strlen(entry) > strlen("GPU-") && !g_ascii_strncasecmp(uuid, entry, strlen(entry));
}

/* "GPU-<uuid>", "MIG-<uuid>", the older "MIG-GPU-<uuid>/1/0", or the beginning of one. */
static bool has_uuid(const Gpu *gpu, const char *entry)
{
    if (g_str_has_prefix(entry, "MIG-GPU-")) {
        g_autofree char *parent = g_strndup(entry + 4, strcspn(entry + 4, "/"));
        return begins(gpu->info.uuid, parent);
    }
    for (int i = 0; i < MAX_MIG_INSTANCES && gpu->info.mig_uuids[i]; i++)
        if (begins(gpu->info.mig_uuids[i], entry))
            return true;
    return begins(gpu->info.uuid, entry);
}

/* The domain may have any number of leading zeros, or be left out if it is zero. */
static bool has_address(const Gpu *gpu, const char *entry)
{
    const char *own = gpu->info.pci_address, *colon = strchr(entry, ':');
    if (!colon || !*own)
        return false;
    g_autofree char *full = g_strconcat(colon == strrchr(entry, ':') ? ":" : "", entry, NULL);
    return !g_ascii_strcasecmp(own + strspn(own, "0"), full + strspn(full, "0"));
}

static bool is_named(const Gpu *gpu, const char *entry)
{
    guint64 index;
    if (parse_index(entry, &index))
        return gpu->index == (int)index;
    return has_uuid(gpu, entry) || has_address(gpu, entry);
}

/* How many match; the last of them is put in `found`. */
static unsigned find(const GPtrArray *list, bool (*matches)(const Gpu *, const char *),
                     const char *entry, Gpu **found)
{
    unsigned count = 0;
    for (guint i = 0; i < list->len; i++)
        if (matches(list->pdata[i], entry)) {
            *found = list->pdata[i];
            count++;
        }
    return count;
}

static void add_once(GPtrArray *list, void *gpu)
{
    if (!g_ptr_array_find(list, gpu, NULL))
        g_ptr_array_add(list, gpu);
}

static void add_all(GPtrArray *list, const GPtrArray *more)
{
    for (guint i = 0; i < more->len; i++)
        add_once(list, more->pdata[i]);
}

static int by_index(const void *a, const void *b)
{
    return (*(Gpu *const *)a)->index - (*(Gpu *const *)b)->index;
}

static int by_vendor_index(const void *a, const void *b)
{
    return (*(Gpu *const *)a)->info.vendor_index - (*(Gpu *const *)b)->info.vendor_index;
}

/* Whether a GPU may be there that cannot be told by its name. */
static bool may_hide_one(const Gpus *gpus)
{
    for (guint i = 0; i < gpus->all->len; i++) {
        const Gpu *gpu = gpus->all->pdata[i];
        if (gpu->reading.state == GPU_LOST && !*gpu->info.uuid)
            return true;
    }
    return gpus->all->len == 0;
}

static bool add_named(GPtrArray *chosen, const Gpus *gpus, const char *entry, GError **error)
{
    Gpu *gpu;
    unsigned count = find(gpus->all, is_named, entry, &gpu);
    if (count == 0 && may_hide_one(gpus))
        return error_fail(error,
                          "--gpus: no GPU '%s' can be read, but it may be lost or without its "
                          "driver; see 'gpugauge doctor'",
                          entry);
    if (count == 0)
        return error_usage(error, "--gpus: there is no GPU '%s'; 'gpugauge doctor' lists them",
                           entry);
    if (count > 1)
        return error_usage(error, "--gpus: '%s' fits %u GPUs; give more of the UUID", entry, count);
    add_once(chosen, gpu);
    return true;
}

GPtrArray *select_named(const Gpus *gpus, const char *list, GError **error)
{
    g_autoptr(GPtrArray) chosen = g_ptr_array_new();
    if (!list || !g_ascii_strcasecmp(list, "all")) {
        add_all(chosen, gpus->all);
        return g_steal_pointer(&chosen);
    }
    g_auto(GStrv) entries = g_strsplit(*list ? list : " ", ",", -1);
    for (char **entry = entries; *entry; entry++)
        if (!add_named(chosen, gpus, g_strstrip(*entry), error))
            return NULL;
    g_ptr_array_sort(chosen, by_index);
    return g_steal_pointer(&chosen);
}

static void drop_bystanders(GPtrArray *list, const Gpus *gpus)
{
    bool any_other = false;
    for (guint i = 0; i < gpus->all->len; i++)
        any_other |= !((const Gpu *)gpus->all->pdata[i])->info.in_package;
    for (guint i = list->len; any_other && i-- > 0;)
        if (((const Gpu *)list->pdata[i])->info.in_package)
            g_ptr_array_remove_index(list, i);
}

GPtrArray *select_measured(const Gpus *gpus, const char *list, GError **error)
{
    GPtrArray *chosen = select_named(gpus, list, error);
    if (!list)
        drop_bystanders(chosen, gpus);
    return chosen;
}

/* An instance or a UUID that cannot be looked up may belong to any GPU that hides its own. */
static bool add_possible_owners(GPtrArray *visible, const GPtrArray *list, const char *entry)
{
    bool any = false;
    for (guint i = 0; i < list->len; i++) {
        const GpuInfo *info = &((const Gpu *)list->pdata[i])->info;
        if (g_str_has_prefix(entry, "MIG-") ? info->mig
                                            : g_str_has_prefix(entry, "GPU-") && !*info->uuid) {
            add_once(visible, list->pdata[i]);
            any = true;
        }
    }
    return any;
}

/* Narrows `list` as a runtime does: a bad entry ends the value, and a repeated index voids it. */
static void apply(GPtrArray *list, const char *value, bool indices_are_certain)
{
    if (!value)
        return;
    g_autoptr(GPtrArray) visible = g_ptr_array_new();
    g_auto(GStrv) entries = g_strsplit(value, ",", -1);
    for (char **entry = entries; *entry; entry++) {
        guint64 index;
        Gpu *gpu;
        if (parse_index(g_strstrip(*entry), &index) && index < list->len) {
            if (!indices_are_certain)
                return;
            if (g_ptr_array_find(visible, list->pdata[index], NULL)) {
                g_ptr_array_set_size(visible, 0);
                break;
            }
            add_once(visible, list->pdata[index]);
        } else if (find(list, has_uuid, *entry, &gpu) == 1) {
            add_once(visible, gpu);
        } else if (!add_possible_owners(visible, list, *entry)) {
            break;
        }
    }
    g_ptr_array_set_size(list, 0);
    add_all(list, visible);
}

static GPtrArray *of_vendor(const Gpus *gpus, const Backend *backend)
{
    GPtrArray *list = g_ptr_array_new();
    for (guint i = 0; i < gpus->all->len; i++)
        if (((const Gpu *)gpus->all->pdata[i])->backend == backend)
            g_ptr_array_add(list, gpus->all->pdata[i]);
    g_ptr_array_sort(list, by_vendor_index);
    return list;
}

/* CUDA puts the fastest GPU first unless told otherwise, and skips one that is lost. So its numbers
 * are known to be NVML's only among working GPUs that are alike. */
static bool cuda_order_is_known(const GPtrArray *list, char **environment)
{
    bool by_bus = !g_strcmp0(g_environ_getenv(environment, "CUDA_DEVICE_ORDER"), "PCI_BUS_ID");
    for (guint i = 0; i < list->len; i++) {
        const Gpu *gpu = list->pdata[i];
        if (gpu->reading.state == GPU_LOST ||
            (!by_bus && strcmp(gpu->info.name, ((const Gpu *)list->pdata[0])->info.name) != 0))
            return false;
    }
    return true;
}

/* Level Zero takes an empty mask for none. Tiles, as in "0.1", are numbered in several ways. */
static GPtrArray *visible_intel(const Gpus *gpus, const char *mask)
{
    GPtrArray *list = of_vendor(gpus, &INTEL_BACKEND);
    bool plain = mask && *mask && !mask[strspn(mask, "0123456789, ")];
    for (guint i = 0; i < list->len; i++)
        plain &= !((const Gpu *)list->pdata[i])->info.tiled;
    apply(list, plain ? mask : NULL, true);
    drop_bystanders(list, gpus);
    return list;
}

GPtrArray *select_visible(const Gpus *gpus, char **environment)
{
    GPtrArray *nvidia = of_vendor(gpus, &NVML_BACKEND);
    g_autoptr(GPtrArray) amd = of_vendor(gpus, &AMDGPU_BACKEND);
    const char *cuda = g_environ_getenv(environment, "CUDA_VISIBLE_DEVICES");

    /* HIP numbers what ROCr lets through, and takes CUDA's variable in place of its own. */
    const char *hip = g_environ_getenv(environment, "HIP_VISIBLE_DEVICES")
                          ?: g_environ_getenv(environment, "GPU_DEVICE_ORDINAL");
    apply(amd, g_environ_getenv(environment, "ROCR_VISIBLE_DEVICES"), true);
    apply(amd, hip || nvidia->len > 0 ? hip : cuda, true);
    apply(nvidia, cuda, cuda_order_is_known(nvidia, environment));

    g_autoptr(GPtrArray) intel =
        visible_intel(gpus, g_environ_getenv(environment, "ZE_AFFINITY_MASK"));

    add_all(nvidia, amd);
    add_all(nvidia, intel);
    g_ptr_array_sort(nvidia, by_index);
    return nvidia;
}
