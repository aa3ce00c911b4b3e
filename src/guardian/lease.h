/* Sole control of one GPU, in the guardian. Each change is written to the journal, then made, then
 * checked. What is put back is the value that was found, unless someone has changed it since. */
#pragma once

#include "guardian/actuator.h"
#include "guardian/journal.h"

/* What all the leases of one guardian share. */
typedef struct {
    int journal; /* its folder */
    char boot[40], sysroot[4096];
    Controller controller;
} Tenant;

typedef struct {
    const Tenant *tenant;
    Entry entry;
    int lock; /* -1 unless it is held */
    const Actuator *actuator;
    void *device;
    KnobSet standing; /* those for which the administrator has said what to put back */
    json_t *notes;    /* of what was put back or left, for the user */
} Lease;

/* Codes of errors that are told apart. */
enum { LEASE_TAKEN = 4, LEASE_NOT_HELD = 5 };

void lease_init(Lease *lease, const Tenant *tenant, const char *gpu);
void lease_clear(Lease *lease);

/* Only opens the GPU, which may be slow, so that taking it later is not. */
bool lease_open(Lease *lease, const char *vendor, GError **error);

/* Puts back what a dead controller left on the GPU, ends its job, and takes control. With no
 * `vendor` it does only the first two. */
bool lease_take(Lease *lease, const char *vendor, GError **error);

/* `put_back` is needed, and used, only if the knob cannot be read. It may be NULL. */
bool lease_set(Lease *lease, Knob knob, double number, const KnobValue *put_back, GError **error);

bool lease_restore(Lease *lease, KnobSet knobs, GError **error);

/* For a lock that cannot be read, which the controller has seen someone else replace. */
void lease_cede_clock(Lease *lease);

/* Restores all and gives up control. What cannot be put back stays in the journal. */
bool lease_release(Lease *lease, GError **error);
