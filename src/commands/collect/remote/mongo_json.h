/* Documents of MongoDB to and from JSON. An ObjectId is 24 hex digits, and "_id" is "id". */
#pragma once

#include "render/json.h"

#include <bson/bson.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(bson_t, bson_destroy)

/* Integers become int32 where they fit. Ids are known by their place: under "id" or "NAME_id" at
 * the top, or under an operator such as "$in" there. */
bson_t *mongo_json_to_bson(json_t *object);

/* Types that records do not use become null. */
json_t *mongo_json_from_bson(const bson_t *document);
