/* A phase from the words of its line. */
#pragma once

#include "script/script.h"

/* `words` begin with the statement. It adds the phase's counter and GPUs to the worker's, and
 * its trace to `traces`. */
Phase *phase_parse(char **words, Worker *worker, GHashTable *traces, GError **error);
void phase_free(Phase *phase);
