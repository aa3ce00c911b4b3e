/* Joins what the client and the GPUs say into a Scene. */
#pragma once

#include "commands/govern/boinc/host.h"
#include "commands/govern/scene.h"
#include "commands/govern/xdf.h"
#include "device/gpus.h"
#include "sample/energy.h"

typedef struct {
    Scene scene;
    GPtrArray *gpus; /* of Gpu: the scene's cards */
    SceneCard cards[SCENE_MOST_CARDS];
    EnergyTally energy[SCENE_MOST_CARDS];
    guint32 seen;        /* the cards on which a task has been */
    guint32 in_use;      /* those that some app's tasks may get */
    double base_power_w; /* shared among those */
    GArray *apps, *tasks;
    GPtrArray *app_sources, *task_sources; /* the BoincApp and BoincTask behind each */
    GStringChunk *texts;
} Survey;

/* It takes over the list. */
Survey *survey_new(GPtrArray *gpus, double interval_s, double base_power_w);
void survey_free(Survey *survey);

/* Only power and energy. */
void survey_read_energy(Survey *survey);

/* Reads the GPUs. The scene lasts as long as `host`, and allows no change to any app yet. */
void survey_take(Survey *survey, const BoincHost *host, const Xdf *config);
