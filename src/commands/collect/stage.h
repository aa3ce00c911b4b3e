/* A pass over a file's cases on the GPU. A case that fails does not stop the rest. */
#pragma once

#include "commands/collect/campaign.h"
#include "commands/collect/campaign_gpu.h"

typedef struct {
    const char *name;
    CampaignTable table;
    bool timed; /* as for campaign_gpu_open */

    /* Whether the file and the flags say enough; and, if it is to run `here`, its programs are
     * there. */
    bool (*check)(const Request *request, const Cases *cases, bool here, GError **error);

    /* All that shapes a result, apart from the case and the GPU. */
    char *(*fingerprint)(Campaign *campaign, const Cases *cases);

    void (*print)(const Campaign *campaign, const Cases *cases, const Case *one, const char *uuid);

    /* Makes a row, working in the empty `folder`. */
    json_t *(*make)(Campaign *campaign, CampaignGpu *gpu, const Cases *cases, const Case *one,
                    const char *folder, GError **error);

    /* Puts a stamped row into the store, and adds to it what the store decides. */
    bool (*keep)(Campaign *campaign, json_t *row, GError **error);

    Label (*summary)(const json_t *row);
} Stage;

extern const Stage PROFILES_STAGE, TRACES_STAGE;

/* False only if nothing more can be done: no GPU, no store, or an interruption. */
bool stage_run(const Stage *stage, Campaign *campaign, const Cases *cases, GError **error);

/* The campaign's result for a case in *row, or NULL. */
bool stage_find_result(const Stage *stage, Campaign *campaign, const Cases *cases, const Case *one,
                       json_t **row, GError **error);

/* Adds those results to the campaign's, as stage_run does at its end. */
bool stage_list(const Stage *stage, Campaign *campaign, const Cases *cases, GError **error);

/* Prints each command line. */
void stage_print(const Stage *stage, const Campaign *campaign, const Cases *cases);
