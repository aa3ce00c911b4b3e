/* A Bayesian linear fit. The unknowns are the gains of the steps from each X to the next. The
 * logarithm of a task's cost is a constant of its kind less the gains of the steps below it. */
#include "commands/govern/throughput.h"

enum { STEPS = GOVERN_MAX_X - 1, MAX_SAMPLES = 256 };

/* Before any measurement: a second task helps, and each later step gains about half as much. */
static const double FIRST_GAIN = 0.15, FIRST_SPREAD = 0.3;
static const double CARRY = 0.5, DRIFT = -0.005, LATER_SPREAD = 0.15;
static const double USUAL_SCATTER = 0.04, USUAL_SCATTER_TASKS = 4;

typedef struct {
    bool is_current;
    double step[STEPS], covariance[STEPS][STEPS], tasks[GOVERN_MAX_X];
} Curve;

struct Throughput {
    GArray *samples; /* oldest first */
    Curve curves[COST_COUNT];
};

/* Sums of products of the tasks' differences from their kind's mean. */
typedef struct {
    double xx[STEPS][STEPS], xy[STEPS], yy, freedom;
} Sums;

/* Adds `weight` times the products of a row, whose last entry is the response. */
static void add_row(Sums *sums, const double *row, double weight)
{
    for (int i = 0; i < STEPS; i++) {
        if (row[i] == 0)
            continue;
        for (int j = 0; j < STEPS; j++)
            sums->xx[i][j] += weight * row[i] * row[j];
        sums->xy[i] += weight * row[i] * row[STEPS];
    }
    sums->yy += weight * row[STEPS] * row[STEPS];
}

static void add_kind(Sums *sums, Curve *curve, const GArray *samples, CostKind cost, size_t first,
                     bool *is_taken)
{
    double total[STEPS + 1] = {0}, count = 0;
    for (size_t i = first; i < samples->len; i++) {
        const ThroughputSample *sample = &g_array_index(samples, ThroughputSample, i);
        if (sample->kind != g_array_index(samples, ThroughputSample, first).kind)
            continue;
        is_taken[i] = true;
        if (!is_above(sample->cost[cost], 0))
            continue;
        double row[STEPS + 1], above = 0;
        for (int step = STEPS - 1; step >= 0; step--)
            row[step] = above += sample->part[step + 1];
        row[STEPS] = -log(sample->cost[cost]);
        add_row(sums, row, 1);
        for (int j = 0; j <= STEPS; j++) {
            total[j] += row[j];
            curve->tasks[j] += sample->part[j];
        }
        count++;
    }
    if (count > 0) {
        add_row(sums, total, -1 / count);
        sums->freedom += count - 1;
    }
}

/* In place. The matrix is positive definite, so it needs no pivoting. */
static void invert(double matrix[STEPS][STEPS])
{
    for (int k = 0; k < STEPS; k++) {
        double pivot = matrix[k][k];
        matrix[k][k] = 1;
        for (int j = 0; j < STEPS; j++)
            matrix[k][j] /= pivot;
        for (int i = 0; i < STEPS; i++) {
            double factor = matrix[i][k];
            if (i == k || factor == 0)
                continue;
            matrix[i][k] = 0;
            for (int j = 0; j < STEPS; j++)
                matrix[i][j] -= factor * matrix[k][j];
        }
    }
}

static void solve(Curve *curve, const Sums *sums, double variance)
{
    Sums prior = {0};
    for (int i = 0; i < STEPS; i++) {
        double row[STEPS + 1] = {[STEPS] = i == 0 ? FIRST_GAIN : DRIFT};
        double spread = i == 0 ? FIRST_SPREAD : LATER_SPREAD / (i + 1);
        row[i] = 1;
        if (i > 0)
            row[i - 1] = -CARRY;
        add_row(&prior, row, 1 / (spread * spread));
    }
    for (int i = 0; i < STEPS; i++)
        for (int j = 0; j < STEPS; j++)
            curve->covariance[i][j] = prior.xx[i][j] + sums->xx[i][j] / variance;
    invert(curve->covariance);
    for (int i = 0; i < STEPS; i++) {
        curve->step[i] = 0;
        for (int j = 0; j < STEPS; j++)
            curve->step[i] += curve->covariance[i][j] * (prior.xy[j] + sums->xy[j] / variance);
    }
}

static double scatter_variance(const Curve *curve, const Sums *sums)
{
    double residual = sums->yy;
    for (int i = 0; i < STEPS; i++) {
        residual -= 2 * curve->step[i] * sums->xy[i];
        for (int j = 0; j < STEPS; j++)
            residual += curve->step[i] * sums->xx[i][j] * curve->step[j];
    }
    return (MAX(0, residual) + USUAL_SCATTER_TASKS * USUAL_SCATTER * USUAL_SCATTER) /
           (sums->freedom + USUAL_SCATTER_TASKS);
}

static const Curve *fitted(Throughput *throughput, CostKind cost)
{
    Curve *curve = &throughput->curves[cost];
    if (curve->is_current)
        return curve;
    *curve = (Curve){.is_current = true};
    Sums sums = {0};
    bool is_taken[MAX_SAMPLES] = {0};
    for (size_t i = 0; i < throughput->samples->len; i++)
        if (!is_taken[i])
            add_kind(&sums, curve, throughput->samples, cost, i, is_taken);
    solve(curve, &sums, USUAL_SCATTER * USUAL_SCATTER);
    solve(curve, &sums, scatter_variance(curve, &sums));
    return curve;
}

double throughput_tasks(Throughput *throughput, CostKind cost, unsigned x)
{
    return fitted(throughput, cost)->tasks[x - 1];
}

Gain throughput_gain(Throughput *throughput, CostKind cost, unsigned from_x, unsigned to_x)
{
    const Curve *curve = fitted(throughput, cost);
    unsigned first = MIN(from_x, to_x) - 1, end = MAX(from_x, to_x) - 1;
    double sum = 0, variance = 0;
    for (unsigned i = first; i < end; i++) {
        sum += curve->step[i];
        for (unsigned j = first; j < end; j++)
            variance += curve->covariance[i][j];
    }
    return (Gain){to_x > from_x ? sum : -sum, sqrt(MAX(0, variance))};
}

void throughput_add(Throughput *throughput, const ThroughputSample *sample)
{
    if (throughput->samples->len == MAX_SAMPLES)
        g_array_remove_index(throughput->samples, 0);
    g_array_append_vals(throughput->samples, sample, 1);
    for (CostKind cost = 0; cost < COST_COUNT; cost++)
        throughput->curves[cost].is_current = false;
}

static void read_sample(Throughput *throughput, const json_t *row)
{
    double kind = json_number_value(json_object_get(row, "kind")), total = 0;
    double energy_j = json_number_value(json_object_get(row, "energy_j"));
    ThroughputSample sample = {.kind = CLAMP(kind, 0, G_MAXUINT32)};
    sample.cost[COST_TIME] = json_number_value(json_object_get(row, "time_s"));
    sample.cost[COST_ENERGY] = energy_j > 0 ? energy_j : NAN;
    for (size_t i = 0; i < GOVERN_MAX_X; i++) {
        double pct = json_number_value(json_array_get(json_object_get(row, "by_x_pct"), i));
        total += sample.part[i] = CLAMP(pct, 0, 100);
    }
    if (total == 0 || sample.cost[COST_TIME] <= 0)
        return;
    for (size_t i = 0; i < GOVERN_MAX_X; i++)
        sample.part[i] /= total;
    throughput_add(throughput, &sample);
}

Throughput *throughput_new(const json_t *learnt)
{
    Throughput *throughput = g_new0(Throughput, 1);
    throughput->samples = g_array_new(FALSE, FALSE, sizeof(ThroughputSample));
    for (size_t i = 0; i < json_array_size(learnt); i++)
        read_sample(throughput, json_array_get(learnt, i));
    return throughput;
}

void throughput_free(Throughput *throughput)
{
    g_array_unref(throughput->samples);
    g_free(throughput);
}

static json_t *write_sample(const ThroughputSample *sample)
{
    json_t *row = json_object(), *parts = json_array();
    json_put(row, "kind", sample->kind);
    json_put(row, "time_s", sample->cost[COST_TIME]);
    json_put(row, "energy_j", sample->cost[COST_ENERGY]);
    size_t count = GOVERN_MAX_X;
    while (count > 1 && sample->part[count - 1] == 0)
        count--;
    for (size_t i = 0; i < count; i++)
        json_array_append_new(parts, json_quantity(100 * sample->part[i]));
    json_object_set_new(row, "by_x_pct", parts);
    return row;
}

json_t *throughput_learnt(const Throughput *throughput)
{
    json_t *rows = json_array();
    for (size_t i = 0; i < throughput->samples->len; i++)
        json_array_append_new(
            rows, write_sample(&g_array_index(throughput->samples, ThroughputSample, i)));
    return rows;
}
