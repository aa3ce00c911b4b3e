/* Keeps a study in the store, as an experiment with one run for each clock limit.
 *
 * report compares runs that did the same work, which a study's windows did not. So each run has the
 * time and energy that its limit needs for the work of the reference's window. */
#pragma once

#include "commands/study/study.h"
#include "store/store.h"

bool study_store(const Study *study, const char *path, gint64 *id, GError **error);
