/* Doctor's findings on each vendor's driver, and on the cards that it fails to show. */
#pragma once

#include "device/gpus.h"

/* With `health_only`, a driver that is of no use is broken only if it has a card to drive. */
void examine_drivers(GPtrArray *findings, const Gpus *gpus, const char *sysroot, bool health_only);
