/* What the governor says: report lines and events, on stdout and in its log. */
#pragma once

#include "commands/govern/observe.h"
#include "render/json.h"

typedef struct {
    bool json;
    char *log_path; /* or NULL */
    bool has_header, log_has_header, log_failed;
    GHashTable *conditions; /* the last message on each subject */
} EventLog;

void event_log_init(EventLog *events, bool json);
void event_log_clear(EventLog *events);

typedef struct {
    const Observer *observer;
    const BoincHost *host;
    const char *tag; /* of the names that have a delta frequency */
    double ram_mib;  /* the system's */
    json_t *more;    /* members for its JSON */
    bool is_for_log_only;
} GovernReport;

void event_log_report(EventLog *events, const GovernReport *report);

void event_log_change(EventLog *events, const char *app, unsigned from_x, unsigned x,
                      const char *reason);

/* A change that is not made, since it only monitors. */
void event_log_proposal(EventLog *events, const char *app, unsigned from_x, unsigned x,
                        const char *reason);

void event_log_message(EventLog *events, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Reports a lasting condition, unless that is the last message on the subject. A NULL message ends
 * the condition, and then the result is whether there was one. */
bool event_log_condition(EventLog *events, const char *subject, const char *message);

/* What each column means. */
void event_log_print_legend(void);
