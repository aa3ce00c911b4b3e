#include "commands/collect/records.h"
#include "commands/collect/row.h"
#include "commands/collect/shared_services.h"
#include "commands/collect/yaml_settings.h"
#include "results/checklist.h"

#include <sys/stat.h>

bool shared_need_s3(const Shared *shared, GError **error)
{
    return shared->s3 ||
           error_fail(error, "%s names no bucket for traces; add 's3' to it", shared_name(shared));
}

static bool make_services(Shared *shared, GError **error)
{
    const Secrets *secrets = shared->secrets;
    if (secrets->backend)
        shared->backend = rest_api_new(secrets->backend, secrets->token, &secrets->link);
    if (secrets->bucket)
        shared->s3 = s3_new(secrets->bucket, &secrets->account, &secrets->link);
    if (!secrets->mongo.uri)
        return shared->backend ||
               error_fail(error, "%s names no place for records; add 'mnt-backend' or 'mongodb'",
                          secrets->path);
    g_autoptr(GError) cause = NULL;
    shared->mongo = mongo_new(&secrets->mongo, &secrets->link, &cause);
    return shared->mongo ||
           yaml_fail(yaml_get(secrets->tree, "mongodb"), error, "%s", cause->message);
}

Shared *shared_open(const char *secrets_path, bool for_traces, GError **error)
{
    g_autoptr(Shared) shared = g_new0(Shared, 1);
    shared->secrets = secrets_load(secrets_path, error);
    bool is_ready = shared->secrets && make_services(shared, error) &&
                    (!for_traces || shared_need_s3(shared, error));
    return is_ready ? g_steal_pointer(&shared) : NULL;
}

void shared_free(Shared *shared)
{
    g_clear_pointer(&shared->backend, rest_api_free);
    g_clear_pointer(&shared->mongo, mongo_free);
    g_clear_pointer(&shared->s3, s3_free);
    g_clear_pointer(&shared->secrets, secrets_free);
    g_free(shared);
}

const char *shared_name(const Shared *shared)
{
    return shared->secrets->path;
}

json_t *shared_find_trace(Shared *shared, const char *id, GError **error)
{
    g_autoptr(json_t) record = records_get(shared, RECORD_TRACE, id, error);
    if (record && !row_text(record, "s3_path"))
        error_set(error, ERROR_FAILED, "%s has no trace %s", records_place(shared), id);
    if (!row_text(record, "s3_path"))
        return NULL;
    const char *env_id = row_text(record, "env_id");
    g_autoptr(json_t) key = records_case_key(env_id, record);
    g_autoptr(json_t) profile = records_find(shared, RECORD_PROFILE, key, error);
    if (!profile)
        return NULL;
    /* The backend has no route that reads an environment. */
    g_autoptr(json_t) environment =
        shared->backend ? json_null() : records_get(shared, RECORD_ENVIRONMENT, env_id, error);
    if (!environment)
        return NULL;
    json_t *trace = row_pick(environment, ROW_CASE_KEYS);
    json_object_update_existing(trace, key);
    row_set_text(trace, "s3_path", row_text(record, "s3_path"));
    json_object_set(trace, "shared_profile", profile);
    return trace;
}

static void add_service(GPtrArray *findings, const char *subject, const char *name, GError **cause)
{
    if (!name)
        checklist_add(findings, subject, VERDICT_ABSENT, NULL, "the secrets file names none");
    else if (*cause)
        checklist_add(findings, subject, VERDICT_BROKEN, NULL, "%s", (*cause)->message);
    else
        checklist_add(findings, subject, VERDICT_OK, NULL, "%s answers", name);
    g_clear_error(cause);
}

void shared_examine(Shared *shared, GPtrArray *findings)
{
    struct stat file;
    if (stat(shared_name(shared), &file) == 0 && (file.st_mode & S_IROTH))
        checklist_add(findings, "secrets", VERDICT_LIMITED, "run chmod o-r on it",
                      "every user may read %s", shared_name(shared));
    GError *cause = NULL;
    if (shared->backend)
        rest_api_check(shared->backend, &cause);
    add_service(findings, "backend", shared->backend ? rest_api_name(shared->backend) : NULL,
                &cause);
    if (shared->mongo)
        json_decref(mongo_find(shared->mongo, records_collection(RECORD_ENVIRONMENT),
                               json_pack("{ss}", "machine", g_get_host_name()), &cause));
    add_service(findings, "MongoDB", shared->mongo ? mongo_name(shared->mongo) : NULL, &cause);
    if (shared->s3)
        s3_check(shared->s3, &cause);
    add_service(findings, "S3", shared->s3 ? s3_name(shared->s3) : NULL, &cause);
}
