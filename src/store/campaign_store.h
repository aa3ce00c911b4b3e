/* The store's tables for benchmark campaigns. A row is a JSON object with a member for each column,
 * as are the records of the shared database. Each call is one transaction. */
#pragma once

#include "render/json.h"
#include "store/store.h"

typedef enum {
    SHELF_PROFILES,
    SHELF_TRACES,
    SHELF_SIMULATIONS,
    SHELF_LEFTOVERS,
    SHELF_CAMPAIGNS,
} Shelf;

/* It replaces the row that has the same key. A column that it lacks is null. */
bool shelf_put(Store *store, Shelf shelf, json_t *row, GError **error);

/* A filter matches the rows that equal it in all its members, so {} matches all. These calls take
 * over `filter` and `changes`, for json_pack to be written in their place. */

/* An array, oldest first. */
json_t *shelf_find(Store *store, Shelf shelf, json_t *filter, GError **error);
bool shelf_update(Store *store, Shelf shelf, json_t *filter, json_t *changes, GError **error);
bool shelf_remove(Store *store, Shelf shelf, json_t *filter, GError **error);
