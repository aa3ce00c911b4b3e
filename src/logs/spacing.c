#include "logs/spacing.h"

/* With nothing to compare it to, one step longer than this is a gap and not a habit. */
static const double LONGEST_LONE_STEP_S = 3600;

static int compare_steps(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double spacing_estimate(double *steps_s, size_t count, double expected_s)
{
    if (known(expected_s))
        steps_s[count++] = expected_s;
    if (count == 1 && steps_s[0] > LONGEST_LONE_STEP_S)
        return NAN;
    qsort(steps_s, count, sizeof *steps_s, compare_steps);
    /* Gaps are the long steps, so the lower median is the safe one. */
    return steps_s[(count - 1) / 2];
}
