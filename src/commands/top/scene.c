#include "commands/top/scene.h"

const Metric TRACE_METRICS[TRACE_COUNT] = {METRIC_GPU_UTIL, METRIC_MEM_USED, METRIC_POWER,
                                           METRIC_CLOCK};

void scene_init(Scene *scene)
{
    *scene = (Scene){
        .host = "",
        .step_s = 1,
        .cpu_pct = NAN,
        .cards = g_array_new(FALSE, FALSE, sizeof(Card)),
        .occupants = g_array_new(FALSE, FALSE, sizeof(Occupant)),
        .text = g_string_chunk_new(4096),
    };
}

void scene_clear(Scene *scene)
{
    g_array_unref(scene->cards);
    g_array_unref(scene->occupants);
    g_string_chunk_free(scene->text);
}

void scene_empty(Scene *scene)
{
    g_array_set_size(scene->cards, 0);
    g_array_set_size(scene->occupants, 0);
    g_string_chunk_clear(scene->text);
    scene->occupants_known = false;
    scene->cpu_pct = NAN;
}

const char *scene_keep(Scene *scene, const char *text)
{
    return text ? g_string_chunk_insert(scene->text, text) : "";
}

void card_init(Card *card)
{
    *card = (Card){.index = -1, .name = "", .id = "", .pci_address = "", .energy_j = NAN};
    for (Metric metric = 0; metric < METRIC_COUNT; metric++)
        card->value[metric] = NAN;
    for (Trace trace = 0; trace < TRACE_COUNT; trace++) {
        card->scale[trace] = trace == TRACE_UTIL ? 100 : NAN;
        for (int i = 0; i < TRACE_LENGTH; i++)
            card->trace[trace][i] = NAN;
    }
}
