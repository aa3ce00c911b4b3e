/* The order in which points are listed. Both functions give what strcmp gives. */
#pragma once

#include "store/record.h"

/* Ascending, with numbers by their value. */
int order_by_params(const Point *a, const Point *b);

/* As found first, then from the highest clock, power cap and memory clock down. */
int order_by_setting(const Point *a, const Point *b);
