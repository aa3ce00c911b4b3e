/* The charts of a live tune: its clock, speed and power over the whole job. */
#pragma once

#include "store/record.h"

#include <stdio.h>

void timeline_charts_draw(FILE *out, const TuneRecord *tune);
