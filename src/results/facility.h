/* Gives stored runs the energy that a facility's meter saw. */
#pragma once

#include "logs/meter_log.h"
#include "store/read.h"

#define FACILITY_COVERS "the facility's meter"

/* It takes the place of each good run's total energy. A meter cannot tell runs apart, so it is an
 * error if runs at different points overlapped; those at one point share its energy. */
bool facility_apply(StoredExperiment *experiment, const char *path, const MeterLogOptions *options,
                    GError **error);
