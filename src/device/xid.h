/* Xids, the numbers under which NVIDIA's driver reports errors. */
#pragma once

#include "device/metric.h"

typedef enum {
    XID_APPLICATION, /* a program's own error */
    XID_NOTICE,      /* contained or corrected, or a number that is not known */
    XID_CRITICAL,    /* the GPU needs a reset or a repair */
} XidSeverity;

XidSeverity xid_severity(unsigned xid);

/* A few words, such as "NVLink error". */
const char *xid_meaning(unsigned xid);

typedef struct {
    unsigned count, critical_count;
    unsigned last, last_critical; /* 0 for none */
} XidTally;

void xid_tally_add(XidTally *tally, unsigned xid, bool is_critical);

/* Sets METRICS_XID in `value`, as if the tally came before any Xids that are there. */
void xid_tally_put(const XidTally *tally, double *value);
