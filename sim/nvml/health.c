/* Memory errors, remapped rows, PCIe replays and the vGPU licence. */
#include "nvml/call.h"

/* The lifetime counts differ from those since the driver was loaded, which shows a mix-up. */
EXPORT Status nvmlDeviceGetTotalEccErrors(const Handle *handle, uint32_t uncorrected,
                                          uint32_t lifetime, uint64_t *count)
{
    ENTER(gpu, handle, CALL_READING);
    if (uncorrected > 1 || lifetime > 1)
        return INVALID_ARGUMENT;
    if (gpu->config.no_ecc)
        return NOT_SUPPORTED;
    double errors = uncorrected ? gpu->config.ecc_uncorrected : gpu->config.ecc_corrected;
    return give_u64(count, errors + 1000 * lifetime);
}

#if DRIVER >= 450
EXPORT Status nvmlDeviceGetRemappedRows(const Handle *handle, uint32_t *corrected,
                                        uint32_t *uncorrected, uint32_t *pending, uint32_t *failed)
{
    ENTER(gpu, handle, CALL_READING);
    const Config *config = &gpu->config;
    if (config->remap == REMAP_UNSUPPORTED)
        return NOT_SUPPORTED;
    if (!corrected || !uncorrected || !pending || !failed)
        return INVALID_ARGUMENT;
    *corrected = (uint32_t)config->remapped_corrected;
    *uncorrected = (uint32_t)config->remapped_uncorrected;
    *pending = config->remap == REMAP_PENDING;
    *failed = config->remap == REMAP_FAILED;
    return SUCCESS;
}
#endif

EXPORT Status nvmlDeviceGetRetiredPages(const Handle *handle, uint32_t uncorrected, uint32_t *count,
                                        uint64_t *addresses)
{
    ENTER(gpu, handle, CALL_READING);
    if (gpu->config.retirement == RETIREMENT_UNSUPPORTED)
        return NOT_SUPPORTED;
    if (uncorrected > 1 || !count || !addresses)
        return INVALID_ARGUMENT;
    uint32_t room = *count;
    *count = uncorrected ? (uint32_t)gpu->config.retired_pages : 0;
    if (room < *count)
        return INSUFFICIENT_SIZE;
    for (uint32_t i = 0; i < *count; i++)
        addresses[i] = i + 1;
    return SUCCESS;
}

EXPORT Status nvmlDeviceGetRetiredPagesPendingStatus(const Handle *handle, uint32_t *pending)
{
    ENTER(gpu, handle, CALL_READING);
    if (gpu->config.retirement == RETIREMENT_UNSUPPORTED)
        return NOT_SUPPORTED;
    return give_u32(pending, gpu->config.retirement == RETIREMENT_PENDING);
}

EXPORT Status nvmlDeviceGetPcieReplayCounter(const Handle *handle, uint32_t *count)
{
    ENTER(gpu, handle, CALL_READING);
    return give_u32(count, gpu->config.pcie_replays);
}

#if DRIVER >= 470
/* On bare metal the call succeeds, and says that there is nothing to license. */
EXPORT Status nvmlDeviceGetGridLicensableFeatures_v4(const Handle *handle, LicensedFeatures *answer)
{
    enum { FEATURE_COMPUTE = 4 };
    ENTER(gpu, handle, CALL_READING);
    if (!answer)
        return INVALID_ARGUMENT;
    *answer = (LicensedFeatures){0};
    if (gpu->config.license == LICENSE_NONE)
        return SUCCESS;
    answer->supported = answer->count = 1;
    answer->features[0] = (LicensedFeature){.code = FEATURE_COMPUTE,
                                            .licensed = gpu->config.license == LICENSE_VALID,
                                            .product = "Simulated Compute Server",
                                            .enabled = 1};
    return SUCCESS;
}
#endif
