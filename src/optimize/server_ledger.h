/* What the settings have cost a server's tokens. The account of any job goes by busy time, but a
 * crowded second has more tokens, and is slowed more. */
#pragma once

#include "base/units.h"
#include "optimize/live_account.h"
#include "optimize/server_slice.h"

/* Zero-initialise it. */
typedef struct {
    double token_s;     /* for which requests have waited for their tokens */
    LiveFigure lost_s;  /* the part of that which the settings have added */
    double unchecked_s; /* the most that they can have added since the last comparison */
} ServerLedger;

/* `price` is the slowdown for each unit of the point's stretch. */
void server_ledger_add(ServerLedger *ledger, const ServerPoint *token_time, LiveFigure price);

/* The work was as expected until these latest tokens. */
void server_ledger_note_change(ServerLedger *ledger, const ServerPoint *latest);

/* A comparison has shown the price to have risen by so much, at some time since the last one. */
void server_ledger_check(ServerLedger *ledger, double rise);

/* Of the mean time per token, as a share. */
LiveFigure server_ledger_slowdown(const ServerLedger *ledger);
