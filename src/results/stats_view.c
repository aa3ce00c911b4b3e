#include "results/stats_view.h"

json_t *stats_view_spread(const Spread *spread)
{
    if (spread->count == 0)
        return json_null();
    return json_pack("{so so so}", "mean", json_quantity(spread_mean(spread)), "min",
                     json_quantity(spread->min), "max", json_quantity(spread->max));
}

json_t *stats_view_estimate(Estimate estimate)
{
    if (!known(estimate.mean))
        return json_null();
    json_t *interval = json_null();
    if (known(estimate.low))
        interval = json_pack("[oo]", json_quantity(estimate.low), json_quantity(estimate.high));
    return json_pack("{so so}", "mean", json_quantity(estimate.mean), "ci95", interval);
}
