#include "device/nvml_api.h"

#include <dlfcn.h>

/* Under the C calling conventions of Linux, a callee may ignore the arguments that it is given. */
static NvmlStatus not_found(void)
{
    return NVML_FUNCTION_NOT_FOUND;
}

static void *find(void *library, const char *symbol)
{
    return dlsym(library, symbol) ?: (void *)not_found;
}

/* Drivers such as 535.54.03 write 32-byte entries through the _v3 calls. They alone have the
 * first of these functions without the second. */
static bool has_wide_entries(void *library)
{
    return dlsym(library, "nvmlDeviceGetConfComputeMemSizeInfo") &&
           !dlsym(library, "nvmlDeviceGetRunningProcessDetailList");
}

static void find_process_list(NvmlApi *api, void *library, NvmlList list, const char *kind)
{
    const struct {
        const char *suffix;
        size_t entry_size;
    } VERSIONS[] = {{"_v3", has_wide_entries(library) ? 32 : 24}, {"_v2", 24}, {"", 16}};
    for (size_t i = 0; i < G_N_ELEMENTS(VERSIONS); i++) {
        g_autofree char *symbol =
            g_strdup_printf("nvmlDeviceGet%sRunningProcesses%s", kind, VERSIONS[i].suffix);
        void *function = find(library, symbol);
        api->processes[list].list = function;
        api->processes[list].entry_size = VERSIONS[i].entry_size;
        if (function != (void *)not_found)
            return;
    }
}

bool nvml_api_load(NvmlApi *api, GError **error)
{
    /* Never the name without ".1": that can be the CUDA toolkit's stub, which prints on stdout. */
    void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return error_fail(error, "%s", dlerror());
#define X(member, symbol, ...) api->member = find(library, "nvml" #symbol);
    NVML_FUNCTIONS(X)
#undef X
    api->library = library;
    api->error_text = dlsym(library, "nvmlErrorString");
    find_process_list(api, library, NVML_COMPUTE_LIST, "Compute");
    find_process_list(api, library, NVML_MPS_LIST, "MPSCompute");
    find_process_list(api, library, NVML_GRAPHICS_LIST, "Graphics");
    return true;
}

const char *nvml_api_describe(const NvmlApi *api, NvmlStatus status)
{
    return (api->error_text ? api->error_text(status) : NULL) ?: "unknown error";
}

void *nvml_api_find(const NvmlApi *api, const char *symbol)
{
    return find(api->library, symbol);
}
