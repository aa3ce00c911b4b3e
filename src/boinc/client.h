/* The BOINC client on this machine, through its GUI RPC. Every call connects if it must, and gives
 * up after a few seconds, so a client that has gone or talks nonsense is only ever an error. */
#pragma once

#include "boinc/host.h"

typedef struct BoincClient BoincClient;

/* `data_folder` is NULL to look in the usual places, and `port` 0 for the usual one. Contacts
 * nothing. */
BoincClient *boinc_client_new(const char *data_folder, unsigned port);
void boinc_client_free(BoincClient *client);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BoincClient, boinc_client_free)

/* Absolute; NULL if none was found. */
const char *boinc_client_folder(const BoincClient *client);

/* It needs no password. The result lasts until the next call. */
const BoincHost *boinc_client_look(BoincClient *client, GError **error);

/* Proves that the password is accepted. */
bool boinc_client_authorise(BoincClient *client, GError **error);

/* To resume a task that the client no longer has is a success. */
bool boinc_client_suspend(BoincClient *client, const char *project_url, const char *task,
                          bool suspended, GError **error);
