/* What the governor says: report lines and events, on stdout and in its log. */
#pragma once

#include "commands/govern/observe.h"

typedef struct {
    bool json;
    char *log_path; /* or NULL */
    bool logs_reports;
    bool has_header, log_has_header, log_failed;
    GHashTable *standing; /* the last message on each subject */
} Bulletin;

void bulletin_init(Bulletin *bulletin, bool json);
void bulletin_clear(Bulletin *bulletin);

/* `ram_mib` is the system's. */
void bulletin_report(Bulletin *bulletin, const Survey *survey, const BoincHost *host,
                     const Xdf *config, double ram_mib);

void bulletin_change(Bulletin *bulletin, const char *app, unsigned from_x, unsigned x,
                     const char *reason);
void bulletin_tell(Bulletin *bulletin, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Tells of a lasting condition, unless that is what was last said on the subject. NULL ends it;
 * then it gives whether there was one. */
bool bulletin_stand(Bulletin *bulletin, const char *subject, const char *message);

/* What each column means. */
void bulletin_print_legend(void);
