#include "device/xid.h"

#include "base/units.h"

typedef struct {
    unsigned first, last;
    XidSeverity severity;
    const char *meaning;
} XidInfo;

/* After 63 and 94 it is the state of the memory that tells whether a reset is needed. The kernel
 * log's text says whether 144 to 155 are critical; an event has only the number. */
static const XidInfo XIDS[] = {
    {0, 0, XID_NOTICE, "no error"},
    {8, 8, XID_APPLICATION, "a kernel ran for too long"},
    {13, 13, XID_APPLICATION, "graphics engine exception"},
    {31, 31, XID_APPLICATION, "memory page fault"},
    {32, 32, XID_NOTICE, "corrupted command stream"},
    {43, 43, XID_APPLICATION, "a program was stopped after its fault"},
    {45, 45, XID_APPLICATION, "cleanup after a program"},
    {46, 46, XID_CRITICAL, "the GPU stopped processing"},
    {48, 48, XID_CRITICAL, "double-bit ECC error"},
    {54, 54, XID_CRITICAL, "auxiliary power is not connected"},
    {61, 61, XID_NOTICE, "micro-controller warning"},
    {62, 62, XID_CRITICAL, "micro-controller halt"},
    {63, 63, XID_NOTICE, "bad memory was marked for repair"},
    {64, 64, XID_CRITICAL, "bad memory could not be marked for repair"},
    {68, 68, XID_APPLICATION, "video decoder exception"},
    {69, 69, XID_APPLICATION, "graphics engine class error"},
    {74, 74, XID_CRITICAL, "NVLink error"},
    {79, 79, XID_CRITICAL, "the GPU has fallen off the bus"},
    {92, 92, XID_NOTICE, "high rate of single-bit ECC errors"},
    {94, 94, XID_NOTICE, "contained memory error"},
    {95, 95, XID_CRITICAL, "uncontained memory error"},
    {109, 109, XID_NOTICE, "context switch timeout"},
    {110, 110, XID_CRITICAL, "security fault"},
    {119, 119, XID_CRITICAL, "the GSP firmware does not answer"},
    {120, 120, XID_CRITICAL, "GSP firmware error"},
    {121, 121, XID_NOTICE, "corrected error on the link to the CPU"},
    {136, 136, XID_CRITICAL, "link training failed"},
    {137, 137, XID_APPLICATION, "illegal access to a peer's memory"},
    {140, 140, XID_CRITICAL, "unrecovered ECC error"},
    {143, 143, XID_CRITICAL, "the GPU failed to initialise"},
    {144, 150, XID_NOTICE, "NVLink error"},
    {154, 154, XID_NOTICE, "the driver asks for a reset or reboot"},
    {155, 155, XID_NOTICE, "NVLink error"},
    {156, 156, XID_CRITICAL, "a faulty part of the chip was retired"},
    {158, 158, XID_CRITICAL, "fatal timeout"},
};

static const XidInfo *find(unsigned xid)
{
    static const XidInfo OTHER = {.severity = XID_NOTICE, .meaning = "see NVIDIA's Xid catalog"};
    for (size_t i = 0; i < G_N_ELEMENTS(XIDS); i++)
        if (xid >= XIDS[i].first && xid <= XIDS[i].last)
            return &XIDS[i];
    return &OTHER;
}

XidSeverity xid_severity(unsigned xid)
{
    return find(xid)->severity;
}

const char *xid_meaning(unsigned xid)
{
    return find(xid)->meaning;
}

void xid_tally_add(XidTally *tally, unsigned xid, bool is_critical)
{
    tally->count++;
    tally->last = xid;
    if (!is_critical)
        return;
    tally->critical_count++;
    tally->last_critical = xid;
}

void xid_tally_put(const XidTally *tally, double *value)
{
    value[METRIC_XIDS] = sum_known(value[METRIC_XIDS], tally->count);
    value[METRIC_CRITICAL_XIDS] = sum_known(value[METRIC_CRITICAL_XIDS], tally->critical_count);
    if (!is_above(value[METRIC_LAST_XID], 0))
        value[METRIC_LAST_XID] = tally->last;
    if (!is_above(value[METRIC_LAST_CRITICAL_XID], 0))
        value[METRIC_LAST_CRITICAL_XID] = tally->last_critical;
}
