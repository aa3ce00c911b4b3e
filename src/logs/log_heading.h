/* What one heading of a GPU log means. It is cut into words, whatever their letter case, order and
 * punctuation, and means a field only if all its words fit that field. So "GPU Power Draw (W)" and
 * "gpu0_watts" are power, but "power_limit" and "cpu_power" are not. */
#pragma once

#include "logs/log_cells.h"

typedef enum {
    HEADING_UNSURE = 1,       /* it often means something else, so the rows must bear it out */
    HEADING_NUMBERS_ROWS = 2, /* "index" or "gpu" alone, which may not tell GPUs apart */
    HEADING_MAYBE_HOSTS = 4,  /* memory that is not said to be a GPU's */
    HEADING_NAMES_GPU = 8,    /* its number follows a word such as "gpu" */
    HEADING_NODE_ID = 16,     /* a host in scripts' logs, but not in rocm-smi's */
} HeadingTraits;

typedef struct {
    int field;  /* a LogField, or -1 */
    int rank;   /* of two headings for one field, the lower wins */
    int number; /* as in "gpu1_power" and "power_1", or -1 */
    HeadingTraits traits;
    const LogUnit *unit; /* or NULL */
} Heading;

#define HEADING_NONE ((Heading){.field = -1, .number = -1})

/* `unit` is NULL, or stands in if the text has none. */
Heading log_heading_read(Slice text, const LogUnit *unit);

/* The unit that the text ends in, whatever its other words are; or NULL. */
const LogUnit *log_heading_unit(Slice text);

/* Whether the text is `word`, apart from letter case and punctuation. */
bool log_heading_is(Slice text, const char *word);
