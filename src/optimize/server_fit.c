#include "optimize/server_fit.h"

#include <math.h>
#include <string.h>

static const double MEMORY_S = 200;

/* It keeps the slope of a term that hardly varies near 0. */
static const double RIDGES[LOAD_TERMS] = {1e-6, 0.1, 0.1, 0.1, 0.1};

static const double GUESSED_SCATTER = 0.01, LEAST_DOUBT = 0.0007, FAR_DEVIATIONS = 4,
                    REMEMBERED = 100;

/* Of what is put down to a difference in load. */
static const double LOAD_DOUBT = 0.12;

void server_mean_add(ServerPoint *mean, const ServerPoint *point, double memory_s)
{
    if (point->busy_s == 0)
        return;
    mean->busy_s = mean->busy_s * exp(-point->busy_s / memory_s) + point->busy_s;
    double share = point->busy_s / mean->busy_s;
    mean->value += share * (point->value - mean->value);
    for (LoadTerm term = 0; term < LOAD_TERMS; term++)
        mean->terms[term] += share * (point->terms[term] - mean->terms[term]);
}

static void solve(ServerFit *fit)
{
    double rows[LOAD_TERMS][LOAD_TERMS + 1];
    memcpy(rows, fit->products, sizeof rows);
    for (LoadTerm i = 0; i < LOAD_TERMS; i++)
        rows[i][i] += RIDGES[i];
    for (LoadTerm pivot = 0; pivot < LOAD_TERMS; pivot++)
        for (LoadTerm i = 0; i < LOAD_TERMS; i++) {
            double factor = i == pivot ? 0 : rows[i][pivot] / rows[pivot][pivot];
            for (unsigned k = 0; k <= LOAD_TERMS; k++)
                rows[i][k] -= factor * rows[pivot][k];
        }
    for (LoadTerm i = 0; i < LOAD_TERMS; i++)
        fit->slopes[i] = rows[i][LOAD_TERMS] / rows[i][i];
}

/* How much greater the first is, beyond what the terms from `first` on explain. */
static double excess(const ServerFit *fit, const ServerPoint *a, const ServerPoint *b,
                     LoadTerm first)
{
    double difference = a->value - b->value;
    for (LoadTerm term = first; term < LOAD_TERMS; term++)
        difference -= fit->slopes[term] * (a->terms[term] - b->terms[term]);
    return difference;
}

static void note_scatter(ServerFit *fit, const ServerPoint *point)
{
    double square = pow(excess(fit, point, &fit->last, LOAD_STRETCH), 2) /
                    (1 / point->busy_s + 1 / fit->last.busy_s);
    fit->count = fmin(fit->count + 1, REMEMBERED);
    double most = pow(FAR_DEVIATIONS, 2) * (fit->variance + pow(GUESSED_SCATTER, 2));
    fit->variance += (fmin(square, most) - fit->variance) / fit->count;
}

void server_fit_add(ServerFit *fit, const ServerPoint *point)
{
    if (point->busy_s == 0)
        return;
    double apart[LOAD_TERMS + 1], kept = exp(-point->busy_s / MEMORY_S);
    for (LoadTerm term = 0; term < LOAD_TERMS; term++)
        apart[term] = point->terms[term] - fit->mean.terms[term];
    apart[LOAD_TERMS] = point->value - fit->mean.value;
    server_mean_add(&fit->mean, point, MEMORY_S);
    double weight = point->busy_s * (1 - point->busy_s / fit->mean.busy_s);
    for (LoadTerm i = 0; i < LOAD_TERMS; i++)
        for (unsigned k = 0; k <= LOAD_TERMS; k++)
            fit->products[i][k] = kept * fit->products[i][k] + weight * apart[i] * apart[k];
    /* With the slopes from before it, which it has not yet bent towards itself. */
    if (fit->last.busy_s > 0)
        note_scatter(fit, point);
    fit->last = *point;
    solve(fit);
}

LiveFigure server_fit_differ(const ServerFit *fit, const ServerPoint *a, const ServerPoint *b)
{
    /* The first few may have been quiet by chance. */
    double variance = fit->variance + pow(GUESSED_SCATTER / fmax(fit->count, 1), 2);
    double doubt = sqrt(variance * (1 / a->busy_s + 1 / b->busy_s));
    double difference = excess(fit, a, b, LOAD_RUNNING);
    doubt = hypot(doubt, LOAD_DOUBT * (a->value - b->value - difference));
    return (LiveFigure){difference, hypot(doubt, LEAST_DOUBT)};
}

LiveFigure server_fit_compare(const ServerFit *fit, const ServerPoint *at_setting,
                              const ServerPoint *baseline, double stretch)
{
    double scale = stretch / (at_setting->terms[LOAD_STRETCH] - baseline->terms[LOAD_STRETCH]);
    LiveFigure difference = server_fit_differ(fit, at_setting, baseline);
    return (LiveFigure){scale * difference.mean, scale * difference.doubt};
}

double server_fit_crowding(const ServerFit *fit, const ServerPoint *load)
{
    return fit->slopes[LOAD_RUNNING] * load->terms[LOAD_RUNNING] +
           fit->slopes[LOAD_TIMED] * load->terms[LOAD_TIMED] -
           fit->slopes[LOAD_BEND] * expm1(-load->terms[LOAD_BEND]);
}
