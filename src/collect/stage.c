#include "collect/stage.h"

#include "base/folder.h"
#include "base/signals.h"
#include "collect/row.h"
#include "render/progress.h"
#include "render/style.h"

static char *stamp_of(const Stage *stage, Campaign *campaign, const Cases *cases, const Case *one)
{
    g_autofree char *own = stage->manner(cases), *label = row_label(one->names);
    const Request *request = campaign->request;
    g_autofree char *manner =
        g_strdup_printf("%s\n%s\n%u %s %s %d", own, label, cases->device_id, request->gpus ?: "",
                        request->cuda_version ?: "", cases->uploads);
    return campaign_stamp(campaign, one->argv, manner);
}

bool stage_recall(const Stage *stage, Campaign *campaign, const Cases *cases, const Case *one,
                  json_t **row, GError **error)
{
    g_autofree char *stamp = stamp_of(stage, campaign, cases, one);
    return campaign_recall(campaign, stage->shelf, stamp, row, error);
}

static bool do_case(const Stage *stage, Campaign *campaign, Station *station, const Cases *cases,
                    const Case *one, Progress *progress, GError **error)
{
    g_autofree char *label = row_label(one->names), *stamp = stamp_of(stage, campaign, cases, one);
    g_autofree char *folder = campaign_scratch(campaign, stage->name, error);
    if (!folder)
        return false;
    g_autoptr(GError) failure = NULL;
    g_autoptr(json_t) row = stage->make(campaign, station, cases, one, folder, &failure);
    if (!row && (station->broken || signals_stop_was_asked())) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return false;
    }
    if (!row) {
        g_autofree char *log = g_build_filename(folder, ERRAND_LOG, NULL),
                        *what = g_strconcat(stage->name, label, NULL);
        campaign_keep_output(campaign, log, what, &failure);
        campaign_list_failure(campaign, stage->name, label, failure->message);
        progress_step(progress, true, "%s: %s", label, failure->message);
        return folder_remove(folder, error);
    }
    campaign_seal(campaign, row, stamp, cases->uploads && campaign->uploads);
    if (!stage->keep(campaign, row, error))
        return false;
    progress_step(progress, false, "%s: %s", label, stage->summary(row).text);
    campaign_upload(campaign);
    return signals_check(error);
}

static bool do_missing(const Stage *stage, Campaign *campaign, const Cases *cases, GError **error)
{
    g_autoptr(GPtrArray) missing = g_ptr_array_new();
    for (guint i = 0; i < cases->all->len; i++) {
        g_autoptr(json_t) row = NULL;
        if (!stage_recall(stage, campaign, cases, cases->all->pdata[i], &row, error))
            return false;
        if (!row)
            g_ptr_array_add(missing, cases->all->pdata[i]);
    }
    if (missing->len == 0)
        return true;
    g_autoptr(Station) station = station_open(campaign->request, cases, stage->timed, error);
    if (!station)
        return false;
    style_message("%s of %u case%s on GPU %d (%s)", stage->name, missing->len,
                  missing->len > 1 ? "s" : "", station->index, row_text(station->names, "gpu"));
    g_auto(Progress) progress = progress_start(missing->len, NAN, true, false);
    for (guint i = 0; i < missing->len; i++)
        if (!do_case(stage, campaign, station, cases, missing->pdata[i], &progress, error))
            return false;
    return lab_restore(station->lab, error);
}

bool stage_list(const Stage *stage, Campaign *campaign, const Cases *cases, GError **error)
{
    for (guint i = 0; i < cases->all->len; i++) {
        g_autoptr(json_t) row = NULL;
        if (!stage_recall(stage, campaign, cases, cases->all->pdata[i], &row, error))
            return false;
        if (row)
            campaign_list(campaign, stage->name, row);
    }
    return true;
}

bool stage_run(const Stage *stage, Campaign *campaign, const Cases *cases, GError **error)
{
    bool done = do_missing(stage, campaign, cases, error);
    return stage_list(stage, campaign, cases, done ? error : NULL) && done;
}

void stage_print(const Stage *stage, const Campaign *campaign, const Cases *cases)
{
    g_autoptr(Gpus) gpus = gpus_open(campaign->request->sysroot);
    const Gpu *gpu = station_choose(gpus, campaign->request, cases->device_id, NULL);
    Label number = units_label("%u", cases->device_id);
    for (guint i = 0; i < cases->all->len; i++)
        stage->print(campaign, cases, cases->all->pdata[i], gpu ? gpu_id(gpu) : number.text);
}
