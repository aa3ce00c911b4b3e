/* Tells the user when the client or a GPU does less than it should. Each check is made at every
 * poll, and a warning that lasts is given once. */
#pragma once

#include "commands/govern/boinc/client.h"
#include "commands/govern/config.h"
#include "commands/govern/event_log.h"

#define WARNING_NOTHING_RUNS "no GPU task is running: "

typedef struct {
    EventLog *events;
    GHashTable *short_polls; /* by an app's key */
    unsigned idle_polls;
} Warnings;

void warnings_init(Warnings *warnings, EventLog *events);
void warnings_clear(Warnings *warnings);

/* Of an app that was named, if the client lacks it or only other apps have tasks. */
void warnings_check_apps(Warnings *warnings, const GovernConfig *config, const BoincHost *host);

/* Says why no GPU task runs, and when one does again. */
void warnings_check_idle(Warnings *warnings, const BoincHost *host);

/* Of a GPU that is lost, and when it is back. */
void warnings_check_gpus(Warnings *warnings, const Observer *observer);

/* Says why the app at `place` runs fewer tasks than its X. */
void warnings_check_shortfall(Warnings *warnings, BoincClient *client, const Observer *observer,
                              unsigned place);
