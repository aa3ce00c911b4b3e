/* What a worker prints: lines from templates, and bars that behave as tqdm's do. */
#pragma once

#include "script/script.h"

#include <stdio.h>

typedef struct {
    uint64_t done, total;
    const Display *bar; /* of the bar that is open, or NULL */
    double opened_s, drawn_s;
    long width; /* of the text that the next one must cover */
    unsigned round;
} Counter;

typedef struct {
    const Worker *worker;
    FILE *out, *err;
    Counter counters[MAX_COUNTERS];
} Printer;

void printer_begin_stage(Printer *printer, const Stage *stage, double now_s);
void printer_end_step(Printer *printer, const Stage *stage, double now_s);
void printer_end_stage(Printer *printer, const Stage *stage, double now_s);

/* Closes the bars that are still open. */
void printer_finish(Printer *printer, double now_s);
