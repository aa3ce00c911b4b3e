#include "sample/ticker.h"

double ticker_due_s(const Ticker *ticker)
{
    return ticker->start_s + (double)ticker->number * ticker->interval_s;
}

void ticker_catch_up(Ticker *ticker, double now_s)
{
    double nearest = (now_s - ticker->start_s) / ticker->interval_s + 0.5;
    if (nearest > (double)ticker->number)
        ticker->number = (guint64)nearest;
}

void ticker_advance(Ticker *ticker, double now_s)
{
    ticker->number++;
    ticker_catch_up(ticker, now_s);
}
