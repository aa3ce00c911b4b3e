/* A project's app_config.xml, written in the best way that this user has: replaced atomically, else
 * rewritten in place, else written by the client if that loses nothing. */
#pragma once

#include "base/error.h"
#include "base/slice.h"
#include "commands/govern/boinc/client.h"

typedef struct {
    char *path; /* for messages */
    char *name;
    int folder; /* -1 if it is out of reach */
    bool exists;
} ProjectFile;

typedef struct {
    BoincClient *client;
    char *project_url;
    ProjectFile file;
    GString *text; /* as last read or written; empty if there is no file */
    bool exists;
} ConfigFile;

ConfigFile *config_file_read(BoincClient *client, const char *project_url, GError **error);
void config_file_free(ConfigFile *config);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ConfigFile, config_file_free)

static inline Slice config_file_text(const ConfigFile *config)
{
    return slice_of_string(config->text);
}

/* It does nothing if the text is the same. Otherwise the old one is first saved in
 * `backup_folder`: as PROJECT.first.xml unless that is there, and as PROJECT.last.xml. */
bool config_file_write(ConfigFile *config, Slice text, const char *backup_folder, GError **error);

/* Where the file cannot be removed, it is left without settings. */
bool config_file_remove(ConfigFile *config, const char *backup_folder, GError **error);

/* Removes the backups if the file is again as it first was. */
void config_file_drop_backups(const ConfigFile *config, const char *backup_folder);
