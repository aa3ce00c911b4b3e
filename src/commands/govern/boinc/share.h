/* An app's share of a GPU, which decides X: how many of its tasks run on each at once. */
#pragma once

#include "base/slice.h"
#include "commands/govern/boinc/client.h"
#include "commands/govern/boinc/host.h"
#include "render/json.h"

typedef struct {
    char *project_url, *app;
    GArray *versions; /* of BoincVersion */
    bool had_file;
    GString *file;
} SavedShare;

SavedShare *saved_share_from_json(const json_t *json, GError **error);
void saved_share_free(SavedShare *saved);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SavedShare, saved_share_free)

/* How many tasks the client fits on a GPU at this gpu_usage; at least 1. */
unsigned share_x(double gpu_usage);

/* The gpu_usage for `x` tasks: 1/x cut to six decimals, less one millionth where the client's sum
 * of them would pass 1. */
double share_usage(unsigned x);

typedef enum {
    SHARE_AT_ONCE,
    SHARE_NEW_TASKS,     /* running ones keep theirs */
    SHARE_AFTER_RESTART, /* of the client */
} ShareEffect;

ShareEffect share_effect(const BoincHost *host);

/* All that share_put_back needs, to be saved before the first change. It changes nothing, but
 * polls the client, which invalidates the last BoincHost. */
json_t *share_save(BoincClient *client, const char *project_url, const char *app, GError **error);

/* Edits app_config.xml, has the client read it, and checks that it took the value. The file as it
 * was before the first change is kept in `backup_folder`. A failure leaves the file as it was.
 * It may poll the client, which invalidates the last BoincHost. */
bool share_set(BoincClient *client, const char *project_url, const char *app, unsigned x,
               const char *backup_folder, GError **error);

/* Puts the saved share back in force, and the file back to its old bytes as far as nobody
 * else has edited it. With the client down, the file is made right for its next start. */
bool share_put_back(BoincClient *client, const json_t *saved, const char *backup_folder,
                    GError **error);

/* Why fewer than `x` tasks of the app may run on a GPU, such as max_concurrent or a large cpu_usage
 * in the file; NULL if it shows no reason. It goes by the last poll, and makes no new one. */
char *share_obstacle(BoincClient *client, const char *project_url, const char *app, unsigned x);
