#include "optimize/server_ledger.h"

static double token_s_of(const ServerPoint *point)
{
    return point->busy_s * (1 + fmax(point->terms[LOAD_RUNNING], point->terms[LOAD_TIMED]));
}

static double most_lost_s(const ServerPoint *point)
{
    return token_s_of(point) * point->terms[LOAD_STRETCH] / (1 + point->terms[LOAD_STRETCH]);
}

void server_ledger_add(ServerLedger *ledger, const ServerPoint *token_time, LiveFigure price)
{
    double stretch = token_time->terms[LOAD_STRETCH], slower = 1 + price.mean * stretch;
    double token_s = token_s_of(token_time);
    ledger->token_s += token_s;
    ledger->lost_s.mean += token_s * (1 - 1 / slower);
    ledger->lost_s.doubt += token_s * price.doubt * stretch / slower;
    ledger->unchecked_s += most_lost_s(token_time);
}

/* It took two such windows to show, and half of what is unchecked is charged. */
void server_ledger_note_change(ServerLedger *ledger, const ServerPoint *latest)
{
    ledger->unchecked_s = fmin(ledger->unchecked_s, 4 * most_lost_s(latest));
}

void server_ledger_check(ServerLedger *ledger, double rise)
{
    double lost_s = CLAMP(rise, 0, 1) * ledger->unchecked_s / 2;
    ledger->lost_s.mean += lost_s;
    ledger->lost_s.doubt += lost_s / 2;
    ledger->unchecked_s = 0;
}

LiveFigure server_ledger_slowdown(const ServerLedger *ledger)
{
    double baseline_s = fmax(ledger->token_s - ledger->lost_s.mean, 1e-9);
    return (LiveFigure){ledger->lost_s.mean / baseline_s, ledger->lost_s.doubt / baseline_s};
}
