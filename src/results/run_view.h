/* The result of repeats of one job. */
#pragma once

#include "job/series.h"
#include "render/json.h"

typedef struct {
    char **argv;
    double price_per_kwh, carbon_g_per_kwh; /* unknown if not given */
    const double *settings;                 /* for each Knob; unknown is the baseline */
    const char *held;                       /* the same in words, or NULL if there are none */
    const char *pid;                        /* of a process that was running already, or NULL */
    double idle_w;                          /* of the GPUs, as given; or unknown */
} RunContext;

void run_view_print(const Series *series, const RunContext *context, FILE *out);
json_t *run_view_json(const Series *series, const RunContext *context);

/* What the total energy is the energy of, in words. */
Label run_view_coverage(const Series *series);
HostChoice run_view_host_choice(const Series *series);

void run_view_print_marks(Mark marks, FILE *out);
json_t *run_view_marks_json(Mark marks);

/* These show nothing for a run on this node alone. */
void run_view_print_nodes(const Series *series, FILE *out);
json_t *run_view_nodes_json(const Series *series);
