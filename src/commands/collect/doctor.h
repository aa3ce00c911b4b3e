/* Whether this machine can run a campaign: its GPU, profilers, tracer, simulator and services. */
#pragma once

#include "commands/collect/campaign.h"

/* A checklist. What the request's YAML file needs is broken if it is missing; the rest is absent.
 */
GPtrArray *doctor_run(const Campaign *campaign);
