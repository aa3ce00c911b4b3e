#include "commands/govern/boinc/config.h"

#include "base/folder.h"
#include "base/replace.h"
#include "commands/govern/boinc/app_config.h"
#include "commands/govern/boinc/data_folder.h"

#include <unistd.h>

enum { FIRST_SOUND_WRITER = 71800 };

void config_file_free(ConfigFile *config)
{
    project_file_clear(&config->file);
    g_string_free(config->text, TRUE);
    g_free(config->project_url);
    g_free(config);
}

static bool read_through_client(ConfigFile *config, GError **error)
{
    g_autoptr(GString) text = NULL;
    if (!boinc_client_get_config(config->client, config->project_url, &text, error)) {
        g_prefix_error(error, "cannot read %s, and ", config->file.path);
        return false;
    }
    if (!text && config->file.exists)
        return error_fail(error, "neither you nor the client can read %s; try chmod a+r on it",
                          config->file.path);
    config->exists = text != NULL;
    if (text)
        g_string_append_c(g_string_append_len(config->text, text->str, text->len), '\n');
    return true;
}

ConfigFile *config_file_read(BoincClient *client, const char *project_url, GError **error)
{
    g_autoptr(ConfigFile) config = g_new(ConfigFile, 1);
    *config = (ConfigFile){client, g_strdup(project_url), .text = g_string_new(NULL)};
    if (!project_file_open(&config->file, boinc_client_folder(client), project_url, error))
        return NULL;
    FileOutcome outcome = project_file_read(&config->file, config->text, error);
    config->exists = config->file.exists;
    if (outcome == FILE_FAILED ||
        (outcome == FILE_FORBIDDEN && !read_through_client(config, error)))
        return NULL;
    return g_steal_pointer(&config);
}

static char *backup_path(const ConfigFile *config, const char *folder, const char *which)
{
    g_autofree char *project = data_folder_project(config->project_url);
    return g_strdup_printf("%s/%s.%s.xml", folder, project, which);
}

static bool back_up(const ConfigFile *config, const char *folder, GError **error)
{
    g_autofree char *first = backup_path(config, folder, "first");
    g_autofree char *last = backup_path(config, folder, "last");
    const GString *text = config->text;
    return folder_make(folder, error) &&
           (g_file_test(first, G_FILE_TEST_EXISTS) ||
            replace_file(first, text->str, text->len, error)) &&
           replace_file(last, text->str, text->len, error);
}

void config_file_drop_backups(const ConfigFile *config, const char *backup_folder)
{
    g_autofree char *first = backup_path(config, backup_folder, "first");
    g_autofree char *last = backup_path(config, backup_folder, "last"), *bytes = NULL;
    size_t length;
    if (g_file_get_contents(first, &bytes, &length, NULL) &&
        slice_equal((Slice){bytes, length}, config_file_text(config))) {
        unlink(first);
        unlink(last);
    }
}

static bool ask_client_to_write(const ConfigFile *config, Slice text, GError **error)
{
    Element root;
    if (!boinc_client_authorise(config->client, error) || !app_config_root(text, &root, error))
        return false;
    const BoincHost *host = boinc_client_last_look(config->client);
    if (!host || host->version < FIRST_SOUND_WRITER)
        return error_fail(error, "a client older than 7.18 would spoil it");
    g_autofree char *loss = app_config_rpc_loss(text);
    if (loss)
        return error_fail(error, "the client would lose %s if it wrote the file", loss);
    return boinc_client_set_config(config->client, config->project_url, root.whole, error);
}

static bool write_through_client(const ConfigFile *config, Slice text, GError **error)
{
    g_autoptr(GError) why = NULL;
    return ask_client_to_write(config, text, &why) ||
           error_fail(error,
                      "you may not write %s, and %s; make the file yours, as with "
                      "sudo touch FILE; sudo chown $USER FILE, or run as the client's user",
                      config->file.path, why->message);
}

bool config_file_write(ConfigFile *config, Slice text, const char *backup_folder, GError **error)
{
    if (config->exists && slice_equal(text, config_file_text(config)))
        return true;
    if (!back_up(config, backup_folder, error))
        return false;
    FileOutcome outcome = project_file_replace(&config->file, text, error);
    if (outcome == FILE_FORBIDDEN)
        outcome = project_file_overwrite(&config->file, text, config_file_text(config), error);
    if (outcome == FILE_FAILED ||
        (outcome == FILE_FORBIDDEN && !write_through_client(config, text, error)))
        return false;
    g_string_append_len(g_string_truncate(config->text, 0), text.at, text.length);
    config->exists = true;
    return true;
}

bool config_file_remove(ConfigFile *config, const char *backup_folder, GError **error)
{
    FileOutcome outcome = config->exists ? project_file_remove(&config->file, error) : FILE_DONE;
    if (outcome == FILE_FORBIDDEN)
        return config_file_write(config, slice_of(APP_CONFIG_EMPTY), backup_folder, error);
    if (outcome == FILE_DONE) {
        g_string_truncate(config->text, 0);
        config->exists = false;
    }
    return outcome == FILE_DONE;
}
