/* The GPU on which cases run: held at the campaign's settings, and used by nobody else. */
#pragma once

#include "commands/collect/cases.h"
#include "commands/collect/subprocess.h"
#include "experiment/experiment.h"

typedef struct {
    const Request *request;
    Experiment *experiment;
    Settings settings;
    json_t *names; /* "gpu", "machine" and "cuda_version" */
    char *uuid;
    int index;
    double top_mhz, wait_s;
    bool broken; /* the last error would befall every other case too */
} Station;

/* The NVIDIA GPU that --gpus or the file's device-id means. */
Gpu *station_choose(const Gpus *gpus, const Request *request, unsigned device_id, GError **error);

/* As nvcc words it: "release 12.5". Without nvcc it is the driver's: "driver 12.4". */
char *station_cuda_version(const Gpus *gpus, const Request *request);

/* Unless it is `timed`, only modes are held, and no clock. */
Station *station_open(const Request *request, const Cases *cases, bool timed, GError **error);

/* Restores the GPU. */
void station_free(Station *station);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Station, station_free)

/* The names of a case on this station, as a new row. */
json_t *station_row(const Station *station, const Case *one);

typedef struct {
    Totals totals;
    double time_s;
    Spread busy_mhz;
    double resident_mhz;
} Observed;

/* Runs an errand of a case until `min_time_s` has passed. If a stranger computes meanwhile, the
 * folder is emptied and it is tried again, a few times. */
bool station_run(Station *station, const Case *one, const Errand *errand, double min_time_s,
                 Observed *observed, GError **error);

/* The errand's variables and the one that shows it this GPU alone. */
char **station_variables(const char *uuid, char *const *variables);
