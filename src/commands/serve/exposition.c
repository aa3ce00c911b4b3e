#include "commands/serve/exposition.h"

#include "commands/serve/dcgm.h"
#include "commands/serve/occupants.h"
#include "commands/serve/page.h"
#include "device/throttle.h"

typedef struct {
    const char *ours, *suffix;
    double scale;
} BaseUnit;

static const BaseUnit BASE_UNITS[] = {
    {"", "", 1},
    {"W", "_watts", 1},
    {"J", "_joules", 1},
    {"C", "_celsius", 1},
    {"%", "_ratio", 0.01},
    {"MHz", "_hertz", 1e6},
    {"rpm", "_rpm", 1},
    {"MiB", "_bytes", BYTES_PER_MIB},
    {"MiB/s", "_bytes_per_second", BYTES_PER_MIB},
};

static const BaseUnit *base_unit_of(const MetricInfo *metric)
{
    for (size_t i = 0; i < G_N_ELEMENTS(BASE_UNITS); i++)
        if (g_str_equal(BASE_UNITS[i].ours, metric->unit))
            return &BASE_UNITS[i];
    g_return_val_if_reached(BASE_UNITS);
}

static void add_value(Family *family, const char *id, MetricKind kind, double value)
{
    static const ComputeMode MODES[] = {COMPUTE_DEFAULT, COMPUTE_PROHIBITED, COMPUTE_EXCLUSIVE};
    if (!known(value))
        return;
    if (kind == METRIC_REASONS) {
        for (int bit = 0; bit < THROTTLE_REASON_COUNT; bit++)
            page_add(family, LABELS("uuid", id, "reason", THROTTLE_NAMES[bit]),
                     (unsigned)value >> bit & 1);
    } else if (kind == METRIC_MODE) {
        const char *now = metric_compute_mode_name((ComputeMode)value);
        for (size_t i = 0; i < G_N_ELEMENTS(MODES); i++) {
            const char *mode = metric_compute_mode_name(MODES[i]);
            page_add(family, LABELS("uuid", id, "mode", mode), g_str_equal(mode, now));
        }
    } else {
        page_add(family, LABELS("uuid", id), value);
    }
}

static void append_metric(GString *out, const Snapshot *snapshot, Metric metric)
{
    const MetricInfo *info = &METRICS[metric];
    const BaseUnit *unit = base_unit_of(info);
    bool counts = info->kind == METRIC_TOTAL;
    g_autofree char *name =
        g_strconcat("gpugauge_", info->series, unit->suffix, counts ? "_total" : "", NULL);
    g_autofree char *help = g_strdup_printf("The GPU's %s.", info->title);
    Family family = page_family(out, name, counts ? PAGE_COUNTER : PAGE_GAUGE, help);
    for (guint i = 0; i < snapshot->cards->len; i++) {
        const Card *card = snapshot_card(snapshot, i);
        add_value(&family, card->id, info->kind, card->value[metric] * unit->scale);
    }
}

static void append_machine(GString *out, const Snapshot *snapshot)
{
    Family family = page_family(out, "gpugauge_build_info", PAGE_GAUGE, "gpugauge's version.");
    page_add(&family, LABELS("version", GPUGAUGE_VERSION), 1);
    family = page_family(out, "gpugauge_sample_timestamp_seconds", PAGE_GAUGE,
                         "When these figures were taken.");
    page_add(&family, NULL, round(snapshot->unix_s * 1000) / 1000);
    family = page_family(out, "gpugauge_gpus", PAGE_GAUGE, "The GPUs, lost ones included.");
    page_add(&family, NULL, snapshot->cards->len);
    family = page_family(out, "gpugauge_driver_up", PAGE_GAUGE, "Whether the driver can be used.");
    for (guint i = 0; i < snapshot->drivers->len; i++) {
        const DriverState *driver = &g_array_index(snapshot->drivers, DriverState, i);
        page_add(&family, LABELS("vendor", driver->vendor), driver->works);
    }
}

static void append_identities(GString *out, const Snapshot *snapshot)
{
    Family family = page_family(out, "gpugauge_gpu_info", PAGE_GAUGE, "Which GPU a UUID is.");
    for (guint i = 0; i < snapshot->cards->len; i++) {
        const Card *card = snapshot_card(snapshot, i);
        Label index = units_label("%d", card->index);
        page_add(&family,
                 LABELS("uuid", card->id, "index", index.text, "vendor", card->vendor, "name",
                        card->name, "pci_address", card->pci_address, "driver", card->driver),
                 1);
    }
    family = page_family(out, "gpugauge_state", PAGE_GAUGE, "Whether the GPU is in this state.");
    for (guint i = 0; i < snapshot->cards->len; i++) {
        const Card *card = snapshot_card(snapshot, i);
        for (GpuState state = GPU_OK; state <= GPU_LOST; state++)
            page_add(&family, LABELS("uuid", card->id, "state", reading_state_name(state)),
                     card->state == state);
    }
}

static void append_energy(GString *out, const Snapshot *snapshot)
{
    Family families[] = {
        page_family(out, "gpugauge_energy_joules_total", PAGE_COUNTER,
                    "The GPU's energy since gpugauge began."),
        page_family(out, "gpugauge_energy_partial", PAGE_GAUGE,
                    "Whether time in which the GPU was not read is missing from its energy."),
        page_family(out, "gpugauge_energy_from_hardware", PAGE_GAUGE,
                    "1 while energy follows the hardware's counter, 0 while it integrates power."),
    };
    for (size_t which = 0; which < G_N_ELEMENTS(families); which++) {
        for (guint i = 0; i < snapshot->cards->len; i++) {
            const Card *card = snapshot_card(snapshot, i);
            double values[] = {card->energy_j, card->energy_partial, card->energy_on_counter};
            if (known(card->energy_j))
                page_add(&families[which], LABELS("uuid", card->id), values[which]);
        }
    }
}

static void append_instances(GString *out, const Snapshot *snapshot)
{
    Family families[] = {
        page_family(out, "gpugauge_mig_info", PAGE_GAUGE, "A MIG instance of the GPU."),
        page_family(out, "gpugauge_mig_memory_used_bytes", PAGE_GAUGE, "The instance's memory."),
        page_family(out, "gpugauge_mig_memory_size_bytes", PAGE_GAUGE,
                    "The instance's memory size."),
    };
    for (size_t which = 0; which < G_N_ELEMENTS(families); which++) {
        for (guint i = 0; i < snapshot->cards->len; i++) {
            const Card *card = snapshot_card(snapshot, i);
            for (unsigned n = 0; n < card->instance_count; n++) {
                const GpuInstance *part = &card->instances[n];
                double values[] = {1, part->mem_used_mib * BYTES_PER_MIB,
                                   part->mem_total_mib * BYTES_PER_MIB};
                Label id = units_label("%d", part->id);
                page_add(&families[which],
                         LABELS("uuid", card->id, "mig_id", id.text, "mig_uuid", part->uuid,
                                "profile", which == 0 ? part->profile : NULL),
                         values[which]);
            }
        }
    }
}

static void append_host(GString *out, const Snapshot *snapshot)
{
    Family family = page_family(out, "gpugauge_host_energy_joules_total", PAGE_COUNTER,
                                "The host's energy since gpugauge began, each part counted once.");
    page_add(&family, LABELS("covers", snapshot->host_covers), snapshot->host_energy_j);
    family = page_family(out, "gpugauge_host_energy_partial", PAGE_GAUGE,
                         "Whether a meter or some time is missing from the host's energy.");
    if (known(snapshot->host_energy_j))
        page_add(&family, NULL, snapshot->host_partial);

    Family energy = page_family(out, "gpugauge_meter_energy_joules_total", PAGE_COUNTER,
                                "A host meter's energy. Meters may contain one another.");
    Family power = page_family(out, "gpugauge_meter_power_watts", PAGE_GAUGE,
                               "The reading of a host meter that gives power.");
    const HostMeter *meters = (const void *)snapshot->meters->data;
    for (guint i = 0; i < snapshot->meters->len; i++)
        page_add(&energy, LABELS("meter", meters[i].name), meters[i].energy_j);
    for (guint i = 0; i < snapshot->meters->len; i++)
        page_add(&power, LABELS("meter", meters[i].name), meters[i].power_w);
}

void exposition_append(GString *out, const Snapshot *snapshot, Extras extras)
{
    append_machine(out, snapshot);
    append_identities(out, snapshot);
    append_energy(out, snapshot);
    for (Metric metric = 0; metric < METRIC_COUNT; metric++)
        append_metric(out, snapshot, metric);
    append_instances(out, snapshot);
    append_host(out, snapshot);
    if (extras.jobs)
        occupants_append_jobs(out, snapshot);
    if (extras.processes)
        occupants_append_processes(out, snapshot);
    if (extras.dcgm_names)
        dcgm_append(out, snapshot);
}
