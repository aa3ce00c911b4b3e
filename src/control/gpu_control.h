/* One GPU under our control: whether it may be changed, changing it, and whether that held. */
#pragma once

#include "control/client.h"
#include "control/put_back.h"
#include "control/settings.h"

typedef struct {
    const Gpu *gpu;
    const ConfFile *conf;
    bool taken;
    bool is_held;                /* the session's settings apply to it now */
    KnobSet knobs;               /* those of the wanted knobs that are set on this GPU */
    KnobSet usable;              /* those of them that it has */
    KnobState found[KNOB_COUNT]; /* of those */
    Statement statements[KNOB_COUNT];
    KnobSet declined; /* the user was asked what to put back, and gave no answer */
    KnobSet changed;  /* what is put back was decided at the first change, and stays */
    PutBack put_back[KNOB_COUNT];
    Settings applied;
    ClockWatch watch;
    double warm_up_mhz; /* its clock under full load in the warm-up, or unknown */
} GpuControl;

/* `conf` may be NULL if no clock is to be set. */
void gpu_control_init(GpuControl *control, const Gpu *gpu, const Terms *terms,
                      const ConfFile *conf);

/* Finds out, changing nothing, whether the GPU has all of these knobs, or with `any` one. */
bool gpu_control_inspect(GpuControl *control, const char *sysroot, KnobSet knobs, bool any,
                         GError **error);

/* The value nearest to `wanted` that a knob can take; a usage error if that is out of range.
 * `limit_mhz` is as in ClockWatch, and `taken` says that the state is the baseline. */
bool gpu_control_fit(Knob knob, const KnobState *state, double limit_mhz, bool taken, double wanted,
                     double *value, GError **error);

/* The same for a GPU, which the error names. */
bool gpu_control_snap(const GpuControl *control, Knob knob, double wanted, double *value,
                      GError **error);

/* After the guardian has restored and released it. */
void gpu_control_forget(GpuControl *control);

/* Takes in a fresh reading. */
void gpu_control_observe(GpuControl *control);

/* For a knob that is usable. */
PutBack gpu_control_put_back(const GpuControl *control, Knob knob);

/* Whether the knob is usable, and it is known what to put back. */
bool gpu_control_can_set(const GpuControl *control, Knob knob);

/* Whether it is usable, and that is not known. */
bool gpu_control_is_in_doubt(const GpuControl *control, Knob knob);

/* Changes the knobs that it can set and that differ from what is applied, and notes in `changed` if
 * there was one. Without a guardian it only notes that someone else has applied them. */
bool gpu_control_apply(GpuControl *control, Guardian *guardian, const Settings *settings,
                       bool *changed, GError **error);

/* Why the clocks that were measured show that the settings did not hold, or NULL. A baseline must
 * be within the share `sag` of the warm-up's clock. */
char *gpu_control_complaint(const GpuControl *control, double sag);

/* The same from reading back the knobs that can be read. */
char *gpu_control_reread(const GpuControl *control, const char *sysroot);

/* Whether our clock lock was seen to hold, and then to have been replaced by someone else's. */
bool gpu_control_is_overruled(const GpuControl *control);

/* Sets an error that names the GPU, and gives false. */
bool gpu_control_fail(const GpuControl *control, GError **error, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* Puts "GPU 0 (name): " before the error's message, and gives false. */
bool gpu_control_blame(const GpuControl *control, GError **error);
