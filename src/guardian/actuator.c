#include "guardian/actuator.h"

typedef struct {
    Task task;
    const Actuator *actuator;
    char *key, *sysroot;
    Knob knob;
    KnobState state;
    GError *error;
} Inspection;

const Actuator *actuator_of_vendor(const char *vendor)
{
    static const Actuator *const ACTUATORS[] = {&NVML_ACTUATOR, &AMDGPU_ACTUATOR};
    for (size_t i = 0; i < G_N_ELEMENTS(ACTUATORS); i++)
        if (g_strcmp0(vendor, ACTUATORS[i]->backend->vendor) == 0)
            return ACTUATORS[i];
    return NULL;
}

const char *actuator_key(const Gpu *gpu)
{
    return gpu->backend == &NVML_BACKEND ? gpu->info.uuid : gpu->info.pci_address;
}

bool actuator_describe(const Actuator *actuator, void *device, Knob knob, KnobState *state,
                       GError **error)
{
    *state = (KnobState){.now = KNOB_UNLOCKED, .least = NAN, .most = NAN, .top = NAN};
    return actuator->describe(device, knob, state, error);
}

static void inspect(void *data)
{
    Inspection *job = data;
    void *device = job->actuator->open(job->key, job->sysroot, &job->error);
    if (!device)
        return;
    actuator_describe(job->actuator, device, job->knob, &job->state, &job->error);
    job->actuator->close(device);
}

bool actuator_inspect(const Gpu *gpu, const char *sysroot, Knob knob, KnobState *state,
                      GError **error)
{
    const Actuator *actuator = actuator_of_vendor(gpu->backend->vendor);
    if (!actuator)
        return error_fail(error, "%s GPUs cannot be changed", gpu->backend->vendor);
    Inspection *job = g_new(Inspection, 1);
    *job = (Inspection){.task = {.work = inspect, .data = job},
                        .actuator = actuator,
                        .key = g_strdup(actuator_key(gpu)),
                        .sysroot = g_strdup(sysroot),
                        .knob = knob};
    if (!worker_pool_call(&job->task, GPU_TIMEOUT_S))
        return error_fail(error, "its driver does not answer");
    *state = job->state;
    bool described = !job->error;
    if (job->error)
        g_propagate_error(error, job->error);
    g_free(job->key);
    g_free(job->sysroot);
    g_free(job);
    return described;
}
