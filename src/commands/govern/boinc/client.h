/* The BOINC client on this machine, through its GUI RPC. Every call connects if it must, and gives
 * up after a few seconds, so a client that has gone or talks nonsense is only ever an error. */
#pragma once

#include "base/error.h"
#include "base/slice.h"
#include "commands/govern/boinc/host.h"

/* `given`, else the folder that the client's packages name or use. Absolute; NULL if none. */
char *data_folder_find(const char *given);

/* The name of a project's folder under projects/. It holds no slash, and is never . or .. */
char *data_folder_project(const char *project_url);

typedef struct BoincClient BoincClient;

/* `data_folder` is NULL to look in the usual places, and `port` 0 for the usual one. Contacts
 * nothing. */
BoincClient *boinc_client_new(const char *data_folder, unsigned port);
void boinc_client_free(BoincClient *client);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BoincClient, boinc_client_free)

/* Absolute; NULL if none was found. */
const char *boinc_client_folder(const BoincClient *client);

/* It needs no password. The result lasts until the next call. */
const BoincHost *boinc_client_poll(BoincClient *client, GError **error);

/* Proves that the password is accepted. */
bool boinc_client_authorise(BoincClient *client, GError **error);

/* To resume a task that the client no longer has is a success. */
bool boinc_client_suspend(BoincClient *client, const char *project_url, const char *task,
                          bool suspended, GError **error);

/* Makes the next poll ask for the apps and their shares, as it otherwise does only for a new task,
 * after a new connection, and when they are most of a minute old. */
void boinc_client_invalidate(BoincClient *client);

/* Whether the last call failed because no client was listening. */
bool boinc_client_is_down(const BoincClient *client);

/* What the last poll gave, which lasts until the next one; NULL if it failed. */
const BoincHost *boinc_client_last_poll(const BoincClient *client);

/* Has the client read its configuration files again. It reports no fault in them. */
bool boinc_client_reread(BoincClient *client, GError **error);

/* A project's app_config.xml, without white space at its ends. *text stays NULL if the client
 * finds none that it can read. */
bool boinc_client_get_config(BoincClient *client, const char *project_url, GString **text,
                             GError **error);

/* Has the client write that file, in its own words, from an <app_config> element. */
bool boinc_client_set_config(BoincClient *client, const char *project_url, Slice element,
                             GError **error);
