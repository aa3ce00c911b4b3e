/* What holds for the connection to every service. */
#pragma once

typedef struct {
    const char *ca_file; /* the authorities to trust in place of the system's, or NULL */
    double timeout_s;    /* for which a server may be silent */
} Link;
