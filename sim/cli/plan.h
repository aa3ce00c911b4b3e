/* What a workload is asked to do, from its command line. */
#pragma once

#include "base/error.h"
#include "model/machine.h"

typedef enum { PROGRESS_NONE, PROGRESS_LINES, PROGRESS_BAR } ProgressStyle;

typedef struct {
    Machine *machine;
    Visible gpus;
    Client client;
    Load load;
    uint64_t steps, seed;
    double step_s, pace_s, startup_s, noise_pct;
    ProgressStyle progress;
    bool buffered;
    int exit_status;
} Plan;

bool plan_parse(char **args, Plan *plan, GError **error);

typedef struct {
    const char *name, *unit;
    double fallback, min, max;
    const char *help;
} NumberOption;

/* The first makes each number an option whose text goes to `texts`. The second takes those and the
 * `others` out of `words`, and leaves the rest. The third reads the texts. */
void plan_add_numbers(GOptionContext *context, const NumberOption *numbers, unsigned count,
                      char **texts);
bool plan_take_options(char ***words, const NumberOption *numbers, unsigned count, char **texts,
                       const GOptionEntry *others, GError **error);
bool plan_parse_numbers(const NumberOption *numbers, unsigned count, char *const *texts,
                        double *value, GError **error);
