/* What a reader of a study must know before trusting its figures. Hundreds of jobs may share one
 * flaw, so a note is kept for the first alone, and counted for the rest. */
#pragma once

#include <glib.h>

typedef struct {
    const char *format; /* tells one kind of note from another */
    char *first;
    guint count;
} StudyNote;

/* An array of StudyNote. */
GArray *study_notes_new(void);

void study_notes_add(GArray *notes, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The note as a sentence, with its count. */
char *study_notes_text(const GArray *notes, guint index);
