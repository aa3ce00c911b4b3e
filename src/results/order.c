#include "results/order.h"

#include "base/units.h"

#include <string.h>

/* Unknown is above every number. */
static int compare_numbers(double a, double b)
{
    if (!known(a) || !known(b))
        return known(b) - known(a);
    return (a > b) - (a < b);
}

static double param_number(const char *param)
{
    const char *sign = strchr(param, '=');
    return sign ? units_parse_number(sign + 1) : NAN;
}

int order_by_params(const Point *a, const Point *b)
{
    char **first = a->params, **second = b->params;
    for (; *first && *second; first++, second++)
        if (strcmp(*first, *second) != 0)
            return compare_numbers(param_number(*first), param_number(*second))
                       ?: strverscmp(*first, *second);
    return (*first != NULL) - (*second != NULL);
}

int order_by_setting(const Point *a, const Point *b)
{
    return compare_numbers(b->clock_mhz, a->clock_mhz)
               ?: compare_numbers(b->power_cap_w, a->power_cap_w)
                      ?: compare_numbers(b->mem_clock_mhz, a->mem_clock_mhz);
}
