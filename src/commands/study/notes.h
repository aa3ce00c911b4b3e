/* Warnings about a study's inputs. Hundreds of jobs may share one problem, so only the first note
 * of each format is kept, and the rest are counted. */
#pragma once

#include <glib.h>

GArray *study_notes_new(void);

void study_notes_add(GArray *notes, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The note as a sentence, with its count. */
char *study_notes_text(const GArray *notes, guint index);
