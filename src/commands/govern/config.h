/* What the governor is asked to do: its flags, and a taskXDF.cfg that may change while it runs. */
#pragma once

#include "commands/govern/policy.h"
#include "commands/govern/xdf.h"

/* The flags as typed. */
typedef struct {
    char *interval, *config, *data_folder, *port, *min_x, *max_x, *objective, *base_power,
        *patience;
    char *report_every, *max_task_time, *log;
    char **apps;
    gboolean status, monitor_only, auto_suspend, no_log;
} GovernFlags;

typedef struct {
    const GovernFlags *flags;
    const char *config_path; /* or NULL */
    Xdf xdf;
    char *data_folder; /* or NULL */
    unsigned port;
    guint32 bounds; /* bit X for each that the flags allow */
    double interval_s, base_power_w, report_s, most_task_s, ram_mib;
    PolicyGoal goal;
} GovernConfig;

GovernConfig *config_new(const GovernFlags *flags, const char *sysroot, GError **error);
void config_free(GovernConfig *config);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GovernConfig, config_free)

/* Reads the file again, or finds one that is new. A failure leaves the settings as they were. */
bool config_refresh(GovernConfig *config, GError **error);

bool config_is_monitor_only(const GovernConfig *config);

/* The apps that were named, or NULL for all. */
const char *const *config_apps(const GovernConfig *config, const char *storage[2]);

/* As ObservedApp.allowed, whether or not it only monitors. */
guint32 config_allowed(const GovernConfig *config, const char *app);

double config_report_s(const GovernConfig *config);

/* For how long this task may run; it may be unknown. */
double config_max_task_s(const GovernConfig *config, const char *task);

/* NULL for none. */
char *config_log_path(const GovernConfig *config);
