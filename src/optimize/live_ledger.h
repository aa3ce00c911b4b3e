/* What a running job has gained and lost against running at the baseline throughout. Time that
 * cannot be priced, such as a pause or the start-up, is held to have gained and lost nothing. */
#pragma once

#include "optimize/search.h"
#include "optimize/tuner_pairs.h"

typedef struct {
    GArray *unpriced;
    Estimate saved_j, lost_s;
    bool paired; /* some of the work was priced by pairs */
} LiveLedger;

void live_ledger_init(LiveLedger *ledger);
void live_ledger_clear(LiveLedger *ledger);

/* Work that was done at a setting. It counts once it is priced. */
void live_ledger_enter(LiveLedger *ledger, double setting, TunerRun spent);

/* Prices the work at the result's candidate by its pairs, and the rest by the search's forecast,
 * which adds nothing to the width of the intervals. */
void live_ledger_price(LiveLedger *ledger, const Search *search, const TunerResult *result);

/* To be cleared like the original. */
LiveLedger live_ledger_copy(const LiveLedger *ledger);
