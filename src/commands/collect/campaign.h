/* One command's work on a file or folder of YAML: where its results go, and what it has done.
 * Until it ends without a failure, the same command takes it up again. */
#pragma once

#include "commands/collect/request.h"
#include "commands/collect/shared.h"
#include "commands/collect/workspace.h"

typedef struct {
    const Request *request;
    Workspace workspace;
    char *work;       /* workspace.folder */
    Shared *shared;   /* NULL until it is needed */
    Scratch *scratch; /* likewise */
    bool uploads, upload_failed;
    char *name, *token;
    char *cuda_version; /* NULL until it is needed */
    json_t *jobs;       /* Slurm's ids, by file */
    GHashTable *hashes;
    json_t *results; /* arrays: "profiles", "traces", "simulations" and "failures" */
} Campaign;

/* Touches nothing yet. */
Campaign *campaign_new(const Request *request, GError **error);
void campaign_free(Campaign *campaign);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Campaign, campaign_free)

const char *campaign_secrets_path(const Campaign *campaign);
const char *campaign_store_path(const Campaign *campaign);

/* Whether cases run where the command does. If not, stamps leave out what may differ between the
 * machine that waits and Slurm's nodes. */
bool campaign_is_here(const Campaign *campaign);

/* For a file that has uploads on, before any work. */
bool campaign_need_uploads(Campaign *campaign, const char *file, bool of_traces, GError **error);

/* Opens the store, and resumes or begins the campaign of this command and path. */
bool campaign_begin(Campaign *campaign, const char *command, const char *path, GError **error);
bool campaign_save_jobs(Campaign *campaign, GError **error);

/* On Slurm even --fresh resumes, to import the results of earlier tasks. This then starts afresh.
 */
bool campaign_renew(Campaign *campaign, GError **error);

/* Uploads what is owed. It fails if anything has. */
bool campaign_end(Campaign *campaign, GError **error);

/* An empty folder of this name, which lasts no longer than the campaign. */
char *campaign_scratch(Campaign *campaign, const char *name, GError **error);

/* Of a file's contents, as they were when the campaign first asked. */
const char *campaign_hash_of_tool(Campaign *campaign, const char *path);

/* A hash that marks a result as this campaign's, made by these programs with the settings in
 * `fingerprint`. */
char *campaign_stamp(Campaign *campaign, char *const *argv, const char *fingerprint);

/* Gives the newest result with this stamp in *row, or NULL; Slurm's nodes may each have made one.
 * If it is still owed, that is from now on to the services that this run names. */
bool campaign_find_result(Campaign *campaign, CampaignTable table, const char *stamp, json_t **row,
                          GError **error);

/* Stamps a new result, and marks it for upload if it is `owed`. */
void campaign_mark_result(Campaign *campaign, json_t *row, const char *stamp, bool owed);

/* Uploads what is owed, unless that has failed before. A failure is reported, but is not fatal. */
void campaign_upload(Campaign *campaign);

/* These add to what the command prints at its end. */
void campaign_list(Campaign *campaign, const char *stage, json_t *row);
void campaign_list_failure(Campaign *campaign, const char *stage, const char *what,
                           const char *why);
size_t campaign_count_failures(const Campaign *campaign);

/* Keeps the output of what failed, and adds its last line and its new path to the error. */
void campaign_keep_output(Campaign *campaign, const char *log, const char *what, GError **error);

/* Keeps a whole working folder instead, and adds its new path to the error. */
void campaign_keep_folder(Campaign *campaign, const char *folder, const char *what, GError **error);

/* Removes that output or folder, once the same thing has succeeded. */
void campaign_drop_output(const Campaign *campaign, const char *what);
