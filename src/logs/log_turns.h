/* Rows that name no GPU may still be of several, which take turns. That shows as a header above
 * each round, as times that come in bursts, or as readings that repeat with a period. */
#pragma once

#include "logs/log_cells.h"
#include "logs/log_preview.h"

typedef struct {
    guint count;    /* of the GPUs; 1 unless they take turns */
    guint doubted;  /* a count that the rows suggest but do not prove, or 0 */
    guint next;     /* whose turn it is */
    double pause_s; /* a longer step begins a round; NAN if times do not tell */
    double last_s;
} LogTurns;

/* The preview's rows as numbers; NAN where one is unknown. */
typedef struct {
    size_t rows, block_rows;
    double time_s[PREVIEW_ROW_LIMIT], resolution_s;
    guint readings; /* a bit for each field that has values */
    double value[FIELD_COUNTER][PREVIEW_ROW_LIMIT];
} TurnEvidence;

/* `stated_count` is the user's, or 0. */
LogTurns log_turns_find(const TurnEvidence *evidence, guint stated_count);

/* The GPU of the next row, from 0. */
static inline int log_turns_take(LogTurns *turns, double time_s)
{
    if (turns->next >= turns->count || time_s - turns->last_s > turns->pause_s)
        turns->next = 0;
    turns->last_s = time_s;
    return (int)turns->next++;
}
