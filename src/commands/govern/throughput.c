/* A Bayesian linear fit. The unknowns are the gains of the steps from each X to the next. The
 * logarithm of a task's cost is a constant of its kind less the gains of the steps below it. */
#include "commands/govern/throughput.h"

enum { STEPS = GOVERN_MAX_X - 1, MOST_LAPS = 256 };

/* Before any measurement: a second task helps, and each later step gains about half as much. */
static const double FIRST_GAIN = 0.15, FIRST_SPREAD = 0.3;
static const double CARRY = 0.5, DRIFT = -0.005, LATER_SPREAD = 0.15;
static const double USUAL_SCATTER = 0.04, USUAL_SCATTER_TASKS = 4;

typedef struct {
    bool is_current;
    double step[STEPS], covariance[STEPS][STEPS], tasks[GOVERN_MAX_X];
} Curve;

struct Throughput {
    GArray *laps; /* oldest first */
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

static void add_kind(Sums *sums, Curve *curve, const GArray *laps, CostKind cost, size_t first,
                     bool *is_taken)
{
    double total[STEPS + 1] = {0}, count = 0;
    for (size_t i = first; i < laps->len; i++) {
        const Lap *lap = &g_array_index(laps, Lap, i);
        if (lap->kind != g_array_index(laps, Lap, first).kind)
            continue;
        is_taken[i] = true;
        if (!(lap->cost[cost] > 0))
            continue;
        double row[STEPS + 1], above = 0;
        for (int step = STEPS - 1; step >= 0; step--)
            row[step] = above += lap->part[step + 1];
        row[STEPS] = -log(lap->cost[cost]);
        add_row(sums, row, 1);
        for (int j = 0; j <= STEPS; j++) {
            total[j] += row[j];
            curve->tasks[j] += lap->part[j];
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
    bool is_taken[MOST_LAPS] = {0};
    for (size_t i = 0; i < throughput->laps->len; i++)
        if (!is_taken[i])
            add_kind(&sums, curve, throughput->laps, cost, i, is_taken);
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

void throughput_add(Throughput *throughput, const Lap *lap)
{
    if (throughput->laps->len == MOST_LAPS)
        g_array_remove_index(throughput->laps, 0);
    g_array_append_vals(throughput->laps, lap, 1);
    for (CostKind cost = 0; cost < COST_COUNT; cost++)
        throughput->curves[cost].is_current = false;
}

static void read_lap(Throughput *throughput, const json_t *row)
{
    double kind = json_number_value(json_object_get(row, "kind")), total = 0;
    double energy_j = json_number_value(json_object_get(row, "energy_j"));
    Lap lap = {.kind = CLAMP(kind, 0, G_MAXUINT32)};
    lap.cost[COST_TIME] = json_number_value(json_object_get(row, "time_s"));
    lap.cost[COST_ENERGY] = energy_j > 0 ? energy_j : NAN;
    for (size_t i = 0; i < GOVERN_MAX_X; i++) {
        double pct = json_number_value(json_array_get(json_object_get(row, "by_x_pct"), i));
        total += lap.part[i] = CLAMP(pct, 0, 100);
    }
    if (total == 0 || lap.cost[COST_TIME] <= 0)
        return;
    for (size_t i = 0; i < GOVERN_MAX_X; i++)
        lap.part[i] /= total;
    throughput_add(throughput, &lap);
}

Throughput *throughput_new(const json_t *learnt)
{
    Throughput *throughput = g_new0(Throughput, 1);
    throughput->laps = g_array_new(FALSE, FALSE, sizeof(Lap));
    for (size_t i = 0; i < json_array_size(learnt); i++)
        read_lap(throughput, json_array_get(learnt, i));
    return throughput;
}

void throughput_free(Throughput *throughput)
{
    g_array_unref(throughput->laps);
    g_free(throughput);
}

static json_t *write_lap(const Lap *lap)
{
    json_t *row = json_object(), *parts = json_array();
    json_put(row, "kind", lap->kind);
    json_put(row, "time_s", lap->cost[COST_TIME]);
    json_put(row, "energy_j", lap->cost[COST_ENERGY]);
    size_t count = GOVERN_MAX_X;
    while (count > 1 && lap->part[count - 1] == 0)
        count--;
    for (size_t i = 0; i < count; i++)
        json_array_append_new(parts, json_quantity(100 * lap->part[i]));
    json_object_set_new(row, "by_x_pct", parts);
    return row;
}

json_t *throughput_learnt(const Throughput *throughput)
{
    json_t *rows = json_array();
    for (size_t i = 0; i < throughput->laps->len; i++)
        json_array_append_new(rows, write_lap(&g_array_index(throughput->laps, Lap, i)));
    return rows;
}
