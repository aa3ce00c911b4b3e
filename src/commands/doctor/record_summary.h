/* What a track shows: the sensors' periods, and their levels in each phase of the load. */
#pragma once

#include "commands/doctor/record_trace.h"
#include "render/json.h"

/* Monotonic times. The command's are unknown if there was none. */
typedef struct {
    double began_s, command_start_s, command_end_s;
} Timeline;

/* Adds "sensors", "phases" and "series" to the object of a GPU or a meter. */
void record_summarise(json_t *object, const Track *track, const Timeline *timeline);
