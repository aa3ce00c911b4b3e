/* The SQLite file in which experiments are kept. docs/store.md describes its schema. */
#pragma once

#include "base/error.h"
#include "store/record.h"

#define STORE_DEFAULT_PATH "gpugauge.db"

typedef struct Store Store;

/* To write, it creates the file if need be, and proves at once that it can be locked and written.
 */
Store *store_open(const char *path, bool to_write, GError **error);
void store_free(Store *store);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Store, store_free)

/* A lock between programs, for work that spans transactions. It keeps out only those that ask for
 * it, and ends with its holder. */
typedef int StoreLock; /* -1 for none */

StoreLock store_lock(const Store *store, GError **error);
void store_unlock(StoreLock lock);
G_DEFINE_AUTO_CLEANUP_FREE_FUNC(StoreLock, store_unlock, -1)

/* Each of these is one transaction, which is on disk when it returns. */
bool store_begin_experiment(Store *store, const ExperimentRecord *experiment, gint64 *id,
                            GError **error);
bool store_add_run(Store *store, gint64 id, const RunRecord *run, GError **error);

/* `conclusion` is a sentence for people to read, and `tune` a tune's result. Either may be NULL. */
bool store_finish_experiment(Store *store, gint64 id, const char *conclusion,
                             const TuneRecord *tune, GError **error);

/* Takes over the newest unfinished experiment that has the same plan, folder, executable, host,
 * GPUs and drivers, and whose owner is dead according to `is_alive`. If there is none, *id is 0;
 * then `obstacle` is static text such as "the executable has changed" if one with the same plan was
 * skipped, else NULL. */
bool store_resume_experiment(Store *store, const ExperimentRecord *experiment,
                             bool (*is_alive)(const char *owner), gint64 *id, const char **obstacle,
                             GError **error);

/* For an experiment whose program has changed under it, which must never be resumed. */
bool store_forget_program(Store *store, gint64 id, GError **error);

/* Removes the runs whose setting did not take hold, so that they can be made again. */
bool store_forget_not_held(Store *store, gint64 id, GError **error);

/* The outcome of the run of an experiment at this point and block, or -1 if it has none. */
bool store_find_run(Store *store, gint64 id, const Point *point, unsigned block, int *outcome,
                    GError **error);
