#include "commands/serve/host.h"

#include "base/clock.h"
#include "job/accumulator.h"
#include "sample/energy.h"

struct Host {
    Meters *meters;
    double read_s;
    bool has_gap;
    EnergyTally tallies[];
};

Host *host_new(Meters *meters, double interval_s)
{
    Host *host = g_malloc0(sizeof *host + meters->all->len * sizeof(EnergyTally));
    host->meters = meters;
    host->read_s = clock_now_s();
    for (guint i = 0; i < meters->all->len; i++)
        energy_tally_init(&host->tallies[i], fmax(4 * interval_s, WATCH_LONGEST_STEP_S));
    return host;
}

void host_free(Host *host)
{
    g_free(host);
}

void host_read(Host *host, bool with_energy, Snapshot *snapshot)
{
    Meters *meters = host->meters;
    meters_read(meters);
    double now_s = clock_now_s();
    host->has_gap |= now_s - host->read_s > METER_LONGEST_STEP_S;
    host->read_s = now_s;

    g_array_set_size(snapshot->meters, 0);
    snapshot->host_covers = meters->covers;
    snapshot->host_energy_j = meters->covers ? 0 : NAN;
    snapshot->host_partial = meters->incomplete || host->has_gap;
    for (guint i = 0; i < meters->all->len; i++) {
        const Meter *meter = meters->all->pdata[i];
        EnergyTally *tally = &host->tallies[i];
        energy_tally_add(tally, (EnergySample){now_s, meter->power_w, NAN});
        double joules = known(meter->power_w) ? tally->joules : meter->energy_j;
        HostMeter shown = {meter->name, with_energy ? joules : NAN, meter->power_w};
        g_array_append_val(snapshot->meters, shown);
        if (meter->counted) {
            snapshot->host_energy_j += shown.energy_j;
            snapshot->host_partial |= meter->resets > 0 || (known(tally->joules) && tally->partial);
        }
    }
}
