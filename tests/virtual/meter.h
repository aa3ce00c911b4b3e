/* A host meter's file that follows the true energy of some of the simulated GPUs. */
#pragma once

#include "model/machine.h"

/* The event `meter`, whose words these are. It never returns. */
void meter_follow(Machine *machine, char **words);
