/* The guardian's work, as root: it answers one controller until that goes, and then restores.
 * Every request is from someone who may be hostile. */
#pragma once

#include "guardian/lease.h"

/* Returns when all is restored, or has been left in the journal. `stop_fd` becomes readable when
 * the guardian is told to end. */
void guardian_serve(Tenant *tenant, int socket, int stop_fd);
