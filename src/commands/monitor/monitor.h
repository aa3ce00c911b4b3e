/* Records for a set time, or for as long as a command runs. */
#pragma once

#include "commands/monitor/recorder.h"
#include "process/job.h"
#include "render/json.h"

#define MONITOR_SHORTEST_INTERVAL_S 0.01

/* `duration_s` may be INFINITY. With a job, which may be NULL, it gives the job's exit status; a
 * log that fails then does not end the job, and is reported at once as well as at the end. */
int monitor_run(Recorder *recorder, double duration_s, const JobSpec *job_spec, GError **error);

void monitor_print_plan(const Recorder *recorder, double duration_s, bool has_job, FILE *out);

/* The energy of each GPU, and last the number of samples. */
void monitor_print_result(const Recorder *recorder, FILE *out);
json_t *monitor_result_json(const Recorder *recorder);
