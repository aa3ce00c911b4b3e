#include "optimize/live_ledger.h"

typedef struct {
    double setting;
    TunerRun spent;
} Entry;

void live_ledger_init(LiveLedger *ledger)
{
    *ledger = (LiveLedger){.unpriced = g_array_new(FALSE, FALSE, sizeof(Entry))};
}

void live_ledger_clear(LiveLedger *ledger)
{
    g_array_unref(ledger->unpriced);
}

void live_ledger_enter(LiveLedger *ledger, double setting, TunerRun spent)
{
    Entry entry = {setting, spent};
    if (setting != SEARCH_BASELINE)
        g_array_append_val(ledger->unpriced, entry);
}

static void add_saving(Estimate *total_j, double spent_j, Estimate saved_pct)
{
    total_j->mean += spent_j * saved_pct.mean / (100 - saved_pct.mean);
    total_j->low += spent_j * saved_pct.low / (100 - saved_pct.low);
    total_j->high += spent_j * saved_pct.high / (100 - saved_pct.high);
}

static void add_loss(Estimate *total_s, double spent_s, Estimate slowdown_pct)
{
    total_s->mean += spent_s * slowdown_pct.mean / (100 + slowdown_pct.mean);
    total_s->low += spent_s * slowdown_pct.low / (100 + slowdown_pct.low);
    total_s->high += spent_s * slowdown_pct.high / (100 + slowdown_pct.high);
}

static Estimate exactly(double value)
{
    return (Estimate){value, value, value};
}

void live_ledger_price(LiveLedger *ledger, const Search *search, const TunerResult *result)
{
    for (size_t i = 0; i < ledger->unpriced->len; i++) {
        Entry entry = g_array_index(ledger->unpriced, Entry, i);
        Estimate saved_pct = result->energy_saved_pct, slowdown_pct = result->slowdown_pct;
        if (entry.setting != result->candidate) {
            SearchForecast forecast = search_forecast(search, entry.setting);
            saved_pct = exactly(100 * (1 - forecast.energy));
            slowdown_pct = exactly(100 * (forecast.time - 1));
        }
        add_saving(&ledger->saved_j, entry.spent.energy_j, saved_pct);
        add_loss(&ledger->lost_s, entry.spent.time_s, slowdown_pct);
    }
    ledger->paired |= result->pairs > 0;
    g_array_set_size(ledger->unpriced, 0);
}

LiveLedger live_ledger_copy(const LiveLedger *ledger)
{
    LiveLedger copy = *ledger;
    copy.unpriced = g_array_new(FALSE, FALSE, sizeof(Entry));
    g_array_append_vals(copy.unpriced, ledger->unpriced->data, ledger->unpriced->len);
    return copy;
}
