/* What a reader of a summary must know before trusting its figures. */
#pragma once

#include "commands/analyze/summary.h"

/* Sentences that each name a cause and, where there is one, the cure. */
GPtrArray *summary_notes(const Summary *summary);
