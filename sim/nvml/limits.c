/* Fixed properties that gpugauge does not read, but without which nvtop does not start. */
#include "nvml/call.h"

enum { PCIE_GENERATION = 4, PCIE_LANES = 16, SHUTDOWN_C = 92, SLOWDOWN_C = 89 };

static Status give_fixed(const Handle *handle, uint32_t *answer, double value)
{
    ENTER(gpu, handle, CALL_READING);
    return give_u32(answer, value);
}

EXPORT Status nvmlDeviceGetCurrPcieLinkGeneration(const Handle *handle, uint32_t *generation)
{
    return give_fixed(handle, generation, PCIE_GENERATION);
}

EXPORT Status nvmlDeviceGetMaxPcieLinkGeneration(const Handle *handle, uint32_t *generation)
{
    return give_fixed(handle, generation, PCIE_GENERATION);
}

EXPORT Status nvmlDeviceGetCurrPcieLinkWidth(const Handle *handle, uint32_t *lanes)
{
    return give_fixed(handle, lanes, PCIE_LANES);
}

EXPORT Status nvmlDeviceGetMaxPcieLinkWidth(const Handle *handle, uint32_t *lanes)
{
    return give_fixed(handle, lanes, PCIE_LANES);
}

EXPORT Status nvmlDeviceGetTemperatureThreshold(const Handle *handle, uint32_t kind,
                                                uint32_t *celsius)
{
    return give_fixed(handle, celsius, kind == 0 ? SHUTDOWN_C : SLOWDOWN_C);
}
