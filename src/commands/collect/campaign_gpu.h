/* The GPU on which cases run: held at the campaign's settings, and used by nobody else. */
#pragma once

#include "commands/collect/cases.h"
#include "commands/collect/subprocess.h"
#include "experiment/job_gpus.h"

typedef struct {
    const Request *request;
    Experiment *experiment;
    Settings settings;
    json_t *names; /* "gpu", "machine" and "cuda_version" */
    char *uuid;
    int index;
    double top_mhz, wait_s;
    bool broken; /* the last error would also fail every other case */
} CampaignGpu;

/* The NVIDIA GPU that --gpus or the file's device-id means. */
Gpu *campaign_gpu_choose(const Gpus *gpus, const Request *request, unsigned device_id,
                         GError **error);

/* As nvcc words it: "release 12.5". Without nvcc it is the driver's: "driver 12.4". */
char *campaign_gpu_cuda_version(const Gpus *gpus, const Request *request);

/* Unless it is `timed`, only modes are held, and no clock. */
CampaignGpu *campaign_gpu_open(const Request *request, const Cases *cases, bool timed,
                               GError **error);

/* Restores the GPU. */
void campaign_gpu_free(CampaignGpu *gpu);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CampaignGpu, campaign_gpu_free)

/* The names of a case on this GPU, as a new row. */
json_t *campaign_gpu_row(const CampaignGpu *gpu, const Case *one);

typedef struct {
    Totals totals;
    double time_s;
    Spread busy_mhz;
    double resident_mhz;
} CaseMeasurement;

/* Runs a subprocess of a case until `min_time_s` has passed. If another process computes meanwhile,
 * the folder is emptied and it is tried again, a few times. */
bool campaign_gpu_run(CampaignGpu *gpu, const Case *one, const Subprocess *child, double min_time_s,
                      CaseMeasurement *measured, GError **error);

/* The subprocess's variables and the one that shows it this GPU alone. */
char **campaign_gpu_variables(const char *uuid, char *const *variables);
