/* Values as the screen spells them. Unknown is "-". */
#pragma once

#include "commands/top/canvas.h"
#include "commands/top/scene.h"

Label words_index(int index);

/* With its unit; switches, modes and reasons in words. */
Label words_metric(Metric metric, double value);

/* The title of a metric in capitals, and its unit if asked. */
Label words_heading(Metric metric, bool with_unit);

/* The gravest reason first: "too hot, power cap". */
Label words_throttle(double mask);
Ink words_throttle_ink(double mask);

/* With ">" before it if some of the time is missing. */
Label words_energy(double joules, bool partial);

Label words_elapsed(double seconds); /* "1:02:03" */
Label words_span(double seconds);    /* "18 s", "5 min" */
