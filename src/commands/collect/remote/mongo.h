/* A MongoDB database, with documents as JSON: an ObjectId is 24 hex digits, and "_id" is "id".
 * Calls are retried, a write is in the server's journal when it returns, and a signal that asks to
 * stop ends the wait. */
#pragma once

#include "base/error.h"
#include "commands/collect/remote/retry.h"
#include "render/json.h"

typedef struct Mongo Mongo;

typedef struct {
    const char *uri;
    const char *user, *password, *database; /* NULL for those of the URI */
} MongoSettings;

/* It contacts nothing, and its error quotes nothing of the URI. */
Mongo *mongo_new(const MongoSettings *settings, const ConnectionSettings *connection,
                 GError **error);
void mongo_free(Mongo *mongo);
const char *mongo_name(const Mongo *mongo);

/* An array, in the order of the ids. */
json_t *mongo_find(Mongo *mongo, const char *collection, json_t *filter, GError **error);
bool mongo_remove(Mongo *mongo, const char *collection, json_t *filter, GError **error);

/* Sets these members of the document with that id, which it makes if there is none. */
bool mongo_put(Mongo *mongo, const char *collection, const char *id, json_t *members,
               GError **error);
