/* The charts of a group of points. */
#pragma once

#include "results/report_findings.h"

#include <stdio.h>

/* `chosen` may be NULL; the legend calls it `chosen_name`. */
void draw_charts(FILE *out, const Group *group, const PointFindings *chosen,
                 const char *chosen_name);
