/* Values as the screen spells them. Unknown is "-". */
#pragma once

#include "commands/top/canvas.h"
#include "commands/top/host_view.h"

Label format_index(int index);

/* With its unit; switches, modes and reasons in words. */
Label format_metric(Metric metric, double value);

/* The title of a metric in capitals, and its unit if asked. */
Label format_heading(Metric metric, bool with_unit);

/* The gravest reason first: "too hot, power cap". */
Label format_throttle(double mask);
Ink format_throttle_ink(double mask);

/* With ">" before it if some of the time is missing. */
Label format_energy(double joules, bool partial);

Label format_elapsed(double seconds); /* "1:02:03" */
Label format_span(double seconds);    /* "18 s", "5 min" */
