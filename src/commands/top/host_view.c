#include "commands/top/host_view.h"

const Metric GRAPH_METRICS[GRAPH_COUNT] = {METRIC_GPU_UTIL, METRIC_MEM_USED, METRIC_POWER,
                                           METRIC_CLOCK};

void host_view_init(HostView *view)
{
    *view = (HostView){
        .host = "",
        .step_s = 1,
        .cpu_pct = NAN,
        .cards = g_array_new(FALSE, FALSE, sizeof(CardView)),
        .processes = g_array_new(FALSE, FALSE, sizeof(ProcessView)),
        .text = g_string_chunk_new(4096),
    };
}

void host_view_clear(HostView *view)
{
    g_array_unref(view->cards);
    g_array_unref(view->processes);
    g_string_chunk_free(view->text);
}

void host_view_empty(HostView *view)
{
    g_array_set_size(view->cards, 0);
    g_array_set_size(view->processes, 0);
    g_string_chunk_clear(view->text);
    view->processes_known = false;
    view->cpu_pct = NAN;
}

const char *host_view_keep(HostView *view, const char *text)
{
    return text ? g_string_chunk_insert(view->text, text) : "";
}

void card_view_init(CardView *card)
{
    *card = (CardView){.index = -1,
                       .name = "",
                       .id = "",
                       .pci_address = "",
                       .energy_j = NAN,
                       .covered_by = -1,
                       .covers = ""};
    for (Metric metric = 0; metric < METRIC_COUNT; metric++)
        card->value[metric] = NAN;
    for (Graph graph = 0; graph < GRAPH_COUNT; graph++) {
        card->scale[graph] = graph == GRAPH_UTIL ? 100 : NAN;
        for (int i = 0; i < HISTORY_LENGTH; i++)
            card->graph[graph][i] = NAN;
    }
}
