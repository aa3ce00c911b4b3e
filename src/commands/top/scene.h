/* What there is to show of one host at one moment, whether it comes from GPUs or from a log. */
#pragma once

#include "device/reading.h"

typedef enum { TRACE_UTIL, TRACE_MEMORY, TRACE_POWER, TRACE_CLOCK, TRACE_COUNT } Trace;

extern const Metric TRACE_METRICS[TRACE_COUNT];

enum { TRACE_LENGTH = 400 };

typedef struct {
    int index; /* or -1 */
    const char *name, *id, *pci_address;
    const char *absence, *cause; /* why it has no values, in a word and in full; or NULL */
    double value[METRIC_COUNT];
    double energy_j; /* since the start */
    bool energy_partial;
    int instance_count;
    GpuInstance instances[MAX_MIG_INSTANCES];
    double scale[TRACE_COUNT];              /* the value that fills a gauge or a graph */
    float trace[TRACE_COUNT][TRACE_LENGTH]; /* newest first */
} Card;

/* A process on one GPU. Text that is not known is "". */
typedef struct {
    int pid;
    int gpu;      /* a Card's index, or -1 */
    int instance; /* or -1 */
    double mem_mib, util_pct, cpu_pct;
    const char *user, *command, *home;
} Occupant;

typedef struct {
    const char *host;
    Label time;
    double step_s; /* from one point of a trace to the next */
    double cpu_pct;
    GArray *cards, *occupants;
    bool occupants_known;
    GStringChunk *text;

    bool is_replay;
    double elapsed_s, length_s;
    guint host_number, host_count;
} Scene;

void scene_init(Scene *scene);
void scene_clear(Scene *scene);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Scene, scene_clear)

/* Takes away its cards, occupants and text. */
void scene_empty(Scene *scene);

/* A copy that lasts until the scene is emptied. NULL gives "". */
const char *scene_keep(Scene *scene, const char *text);

static inline Card *scene_card(const Scene *scene, int number)
{
    return &g_array_index(scene->cards, Card, number);
}

/* Makes everything about it unknown. */
void card_init(Card *card);
