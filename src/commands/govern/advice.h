/* Tells the user of what keeps the governor from its job, and only they can mend. */
#pragma once

#include "commands/govern/boinc/client.h"
#include "commands/govern/config.h"
#include "commands/govern/event_log.h"

typedef struct {
    EventLog *events;
    BoincClient *client;
    GHashTable *short_looks; /* by an app's key */
    bool tried_password;
} Advice;

void advice_init(Advice *advice, EventLog *events, BoincClient *client);
void advice_clear(Advice *advice);

/* Once, so that a refusal shows at the start, and not hours later when X must fall. */
void advice_on_password(Advice *advice);

void advice_on_named_apps(Advice *advice, const GovernConfig *config, const BoincHost *host);

/* Of a GPU that is lost, and when it is back. */
void advice_on_gpus(Advice *advice, const Observer *observer);

/* Why the app at `place` in the observation runs fewer tasks than its X. It is asked at each look.
 */
void advice_on_shortfall(Advice *advice, const Observer *observer, unsigned place);
