/* What a vendor provides for changing its GPUs. Any call may block for good. Only `set` changes
 * anything or needs root, and only the guardian calls it. Errors give the cause, not the GPU. */
#pragma once

#include "device/gpus.h"
#include "guardian/knob.h"

typedef struct {
    const Backend *backend;

    /* Only the one exact spelling of `key` opens a GPU, so that each GPU has one lease. */
    void *(*open)(const char *key, const char *sysroot, GError **error);
    void (*close)(void *device);

    /* Fails for a knob that this GPU does not have. `state` arrives with its numbers unknown. */
    bool (*describe)(void *device, Knob knob, KnobState *state, GError **error);
    bool (*set)(void *device, Knob knob, const KnobValue *value, GError **error);

    /* For a lock that cannot be read: whether the running clock proves that it is not in force.
     * It may be NULL. */
    bool (*rules_out)(void *device, Knob knob, const KnobValue *lock);
} Actuator;

/* The code of an error from `set` after which the knob is certain to be as it was. */
enum { ACTUATOR_REFUSED = 3 };

extern const Actuator NVML_ACTUATOR, AMDGPU_ACTUATOR;

/* NULL if there is none. */
const Actuator *actuator_of_vendor(const char *vendor);

/* What its actuator opens it by: NVIDIA's UUID, or AMD's PCI address. */
const char *actuator_key(const Gpu *gpu);

bool actuator_describe(const Actuator *actuator, void *device, Knob knob, KnobState *state,
                       GError **error);

/* Describes a knob without privilege, and without waiting for good. */
bool actuator_inspect(const Gpu *gpu, const char *sysroot, Knob knob, KnobState *state,
                      GError **error);
