#include "commands/serve/sampler.h"

#include "base/clock.h"
#include "commands/serve/host.h"
#include "commands/serve/rescan.h"
#include "commands/serve/tracker.h"
#include "device/select.h"
#include "process/proc.h"

static const double LONGEST_WAIT_S = 1;

enum { MOST_USERS = 1024 };

struct Sampler {
    SamplerPlan plan;
    Gpus *gpus;
    GPtrArray *chosen;   /* of Gpu */
    GPtrArray *trackers; /* of Tracker, in the same order */
    Scout *scout;
    Host *host;
    GHashTable *users; /* names by uid, since each may cost a call to a directory server */
    Snapshot snapshot;
};

/* Says why GPUs may be missing, and whether any may be. */
static bool explain_drivers(const Gpus *gpus, Notify notify)
{
    bool troubled = gpus->all->len == 0;
    for (guint i = 0; i < gpus->vendors->len; i++) {
        const Driver *driver = &((const Vendor *)gpus->vendors->pdata[i])->driver;
        if (driver->problem && (!driver->absent || gpus->all->len == 0)) {
            notify("%s. %s", driver->problem, driver->cure ?: "");
            troubled = true;
        }
    }
    return troubled;
}

static void inherit_energy(Tracker *tracker, const GPtrArray *before)
{
    for (guint i = 0; before && i < before->len; i++) {
        const Tracker *old = before->pdata[i];
        if (*gpu_id(old->gpu) && g_str_equal(gpu_id(old->gpu), gpu_id(tracker->gpu)))
            tracker->energy = old->energy;
    }
}

static void release_gpus(Sampler *sampler)
{
    g_clear_pointer(&sampler->trackers, g_ptr_array_unref);
    g_clear_pointer(&sampler->chosen, g_ptr_array_unref);
    g_clear_pointer(&sampler->gpus, gpus_free);
}

/* Without `error`, a GPU that is named and not found is only waited for. */
static bool take_up_gpus(Sampler *sampler, GError **error)
{
    const SamplerPlan *plan = &sampler->plan;
    g_autoptr(Gpus) gpus = gpus_open(plan->sysroot);
    bool troubled = explain_drivers(gpus, plan->notify);
    g_autoptr(GError) cause = NULL;
    GPtrArray *chosen = select_named(gpus, plan->gpus, &cause);
    if (!chosen && error && (!troubled || plan->once)) {
        g_propagate_error(error, g_steal_pointer(&cause));
        return false;
    }
    if (!chosen) {
        plan->notify("%s", cause->message);
        chosen = g_ptr_array_new();
    }
    GPtrArray *trackers = g_ptr_array_new_with_free_func((GDestroyNotify)tracker_free);
    for (guint i = 0; i < chosen->len; i++) {
        g_ptr_array_add(trackers, tracker_new(chosen->pdata[i], plan->interval_s));
        inherit_energy(trackers->pdata[i], sampler->trackers);
    }
    if (!plan->once)
        plan->notify("reading %u GPU%s%s", chosen->len, chosen->len == 1 ? "" : "s",
                     troubled || cause ? ", and looking out for more" : "");
    release_gpus(sampler);
    sampler->gpus = g_steal_pointer(&gpus);
    sampler->chosen = chosen;
    sampler->trackers = trackers;
    return true;
}

static void card_clear(void *data)
{
    g_clear_pointer(&((Card *)data)->occupants, g_array_unref);
}

Sampler *sampler_new(const SamplerPlan *plan, GError **error)
{
    g_autofree Sampler *sampler = g_new0(Sampler, 1);
    sampler->plan = *plan;
    if (!take_up_gpus(sampler, error))
        return NULL;
    sampler->scout = scout_new(sampler->gpus, plan->sysroot);
    sampler->host = host_new(plan->meters, plan->interval_s);
    sampler->users = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    sampler->snapshot = (Snapshot){
        .host = process_host_name(),
        .cards = g_array_new(FALSE, FALSE, sizeof(Card)),
        .drivers = g_array_new(FALSE, FALSE, sizeof(DriverState)),
        .meters = g_array_new(FALSE, FALSE, sizeof(HostMeter)),
    };
    g_array_set_clear_func(sampler->snapshot.cards, card_clear);
    return g_steal_pointer(&sampler);
}

void sampler_free(Sampler *sampler)
{
    g_array_unref(sampler->snapshot.cards);
    g_array_unref(sampler->snapshot.drivers);
    g_array_unref(sampler->snapshot.meters);
    g_hash_table_unref(sampler->users);
    host_free(sampler->host);
    scout_free(sampler->scout);
    release_gpus(sampler);
    g_free(sampler);
}

static const char *user_name(Sampler *sampler, uid_t uid)
{
    char *name = g_hash_table_lookup(sampler->users, GUINT_TO_POINTER(uid));
    if (name)
        return name;
    if (g_hash_table_size(sampler->users) >= MOST_USERS)
        g_hash_table_remove_all(sampler->users);
    name = process_user_name(uid) ?: g_strdup("");
    g_hash_table_insert(sampler->users, GUINT_TO_POINTER(uid), name);
    return name;
}

static GArray *list_occupants(Sampler *sampler, const Tracker *tracker)
{
    const GArray *processes = tracker->reading.processes;
    const char *sysroot = tracker->gpu->backend->pids_in_sysroot ? sampler->plan.sysroot : "";
    GArray *occupants = g_array_sized_new(FALSE, FALSE, sizeof(Occupant), processes->len);
    for (guint i = 0; i < processes->len; i++) {
        Occupant occupant = {.process = g_array_index(processes, GpuProcess, i)};
        occupant.home = process_home(sysroot, occupant.process.pid);
        g_strlcpy(occupant.user, user_name(sampler, occupant.process.uid), sizeof occupant.user);
        g_array_append_val(occupants, occupant);
    }
    return occupants;
}

/* Two series with the same labels would spoil the whole page. */
static void name_card(Card *card, const char *id, const Snapshot *snapshot)
{
    bool usable = *id;
    for (guint i = 0; i < snapshot->cards->len; i++)
        usable &= !g_str_equal(snapshot_card(snapshot, i)->id, id);
    if (usable)
        g_strlcpy(card->id, id, sizeof card->id);
    else
        g_snprintf(card->id, sizeof card->id, "%s-%d", *id ? id : "unknown", card->index);
}

static void add_card(Sampler *sampler, const Tracker *tracker)
{
    const SamplerPlan *plan = &sampler->plan;
    MetricSet shown = plan->metrics | (plan->occupants ? METRIC_BIT(METRIC_PROCESSES) : 0);
    Card card = tracker_card(tracker, shown, clock_now_s() - sampler_shelf_life_s(plan));
    name_card(&card, gpu_id(tracker->gpu), &sampler->snapshot);
    card.driver = gpus_driver_of(sampler->gpus, tracker->gpu);
    if (plan->occupants && known(card.value[METRIC_PROCESSES]))
        card.occupants = list_occupants(sampler, tracker);
    if (plan->once)
        card.energy_j = NAN;
    g_array_append_val(sampler->snapshot.cards, card);
}

static void list_drivers(const Gpus *gpus, GArray *drivers)
{
    g_array_set_size(drivers, 0);
    for (guint i = 0; i < gpus->vendors->len; i++) {
        const Vendor *vendor = gpus->vendors->pdata[i];
        DriverState state = {vendor->backend->vendor, !vendor->driver.problem};
        if (vendor->driver.gpu_count > 0 || (vendor->driver.problem && !vendor->driver.absent))
            g_array_append_val(drivers, state);
    }
}

const Snapshot *sampler_read(Sampler *sampler, bool watching)
{
    const SamplerPlan *plan = &sampler->plan;
    if (scout_sees_more(sampler->scout, sampler->gpus))
        take_up_gpus(sampler, NULL);
    MetricSet wanted = plan->metrics | TRACKER_GLANCE;
    if (plan->occupants)
        wanted |= METRIC_BIT(METRIC_PROCESSES) | METRIC_BIT(METRIC_BUSY_PROCESSES);
    gpus_read(sampler->chosen, watching ? wanted : wanted & METRICS_BASIC,
              MIN(plan->interval_s / 2, LONGEST_WAIT_S));

    Snapshot *snapshot = &sampler->snapshot;
    snapshot->unix_s = clock_unix_s();
    g_array_set_size(snapshot->cards, 0);
    for (guint i = 0; i < sampler->trackers->len; i++) {
        tracker_take_reading(sampler->trackers->pdata[i], plan->notify);
        add_card(sampler, sampler->trackers->pdata[i]);
    }
    list_drivers(sampler->gpus, snapshot->drivers);
    host_read(sampler->host, !plan->once, snapshot);
    return snapshot;
}

bool sampler_glance(Sampler *sampler)
{
    double now_s = clock_now_s();
    g_autoptr(GPtrArray) list = g_ptr_array_new();
    for (guint i = 0; i < sampler->trackers->len; i++)
        if (tracker_wants_glance(sampler->trackers->pdata[i], now_s))
            g_ptr_array_add(list, sampler->chosen->pdata[i]);
    if (list->len == 0)
        return false;
    gpus_read(list, TRACKER_GLANCE, SAMPLER_GLANCE_S);
    for (guint i = 0; i < sampler->trackers->len; i++)
        if (tracker_wants_glance(sampler->trackers->pdata[i], now_s))
            tracker_take_glance(sampler->trackers->pdata[i], now_s);
    return true;
}
