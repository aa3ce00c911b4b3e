/* One file of a schedule, and the files that are kept beside it. */
#pragma once

#include "commands/collect/simulations.h"
#include "commands/collect/stage.h"

typedef struct {
    char *path;
    char *stem; /* the path without ".yaml" */
    Cases *cases;
    Simulator *simulator;   /* NULL under --no-simulation */
    const Stage *stages[3]; /* those that were not left out; NULL after the last */
} ScheduleFile;

/* A list of ScheduleFile for a file, or for those in and below a folder that have cases. Every file
 * is checked before any is run. */
GPtrArray *schedule_file_load_all(Campaign *campaign, const char *path, GError **error);

/* The path of the file that names the simulator for this file of cases. */
char *schedule_file_find_title(const char *path, GError **error);

/* Appends to STEM-log.csv. `status` is "start", "end" or "error". */
bool schedule_file_log(const ScheduleFile *schedule, const Request *request, const char *stage,
                       const char *status, GError **error);

/* The ids of its cases' traces, which it writes to STEM-simulations.yaml. */
GPtrArray *schedule_file_trace_ids(const ScheduleFile *schedule, Campaign *campaign,
                                   GError **error);
