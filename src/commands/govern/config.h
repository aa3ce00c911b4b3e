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
    Xdf config;
    char *data_folder; /* or NULL */
    unsigned port;
    guint32 bounds; /* bit X for each that the flags allow */
    double interval_s, base_power_w, report_s, most_task_s, ram_mib;
    PolicyGoal goal;
} Mandate;

Mandate *mandate_new(const GovernFlags *flags, const char *sysroot, GError **error);
void mandate_free(Mandate *mandate);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Mandate, mandate_free)

/* Reads the file again. A failure leaves the settings as they were. */
bool mandate_refresh(Mandate *mandate, GError **error);

bool mandate_only_watches(const Mandate *mandate);

/* The apps that were named, or NULL for all. */
const char *const *mandate_apps(const Mandate *mandate, const char *room[2]);

/* As SceneApp.allowed. */
guint32 mandate_allowed(const Mandate *mandate, const char *app);

double mandate_report_s(const Mandate *mandate);

/* For how long this task may run; it may be unknown. */
double mandate_most_task_s(const Mandate *mandate, const char *task);

/* NULL for none. */
char *mandate_log_path(const Mandate *mandate);
