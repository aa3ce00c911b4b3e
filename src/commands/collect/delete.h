/* Deletes results: those in the store, and those in the shared database and S3. */
#pragma once

#include "commands/collect/shared.h"
#include "commands/collect/workspace.h"

typedef struct {
    const char *machine, *cuda_version;
    const char *gpu, *suite, *benchmark; /* NULL for all */
    bool yes, dry_run, json;
} DeleteRequest;

/* Shows what will go, asks, and removes it in an order that can be repeated after a crash. `shared`
 * is NULL to delete only here, and so is the workspace's store if there is none. */
bool delete_run(const DeleteRequest *request, Shared *shared, const Workspace *workspace,
                GError **error);
