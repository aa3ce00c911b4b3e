/* The series of dcgm-exporter, with its names, labels and units. */
#pragma once

#include <glib.h>

/* `cards` is an array of ExportedGpu. */
void dcgm_append(GString *out, const GArray *cards);
