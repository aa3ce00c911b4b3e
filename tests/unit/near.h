#pragma once

#include <glib.h>
#include <math.h>

#define assert_near(value, expected, tolerance) \
    g_assert_cmpfloat(fabs((value) - (expected)), <=, tolerance)
