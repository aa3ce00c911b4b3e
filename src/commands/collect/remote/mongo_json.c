#include "commands/collect/remote/mongo_json.h"

#include <string.h>

enum { MOST_DEPTH = 8, ID_DIGITS = 24 };

static void append_members(bson_t *to, json_t *object, bool is_top, bool holds_ids);

static void append(bson_t *to, const char *key, json_t *value, bool is_top, bool is_id)
{
    const char *text = json_string_value(value);
    json_int_t integer = json_integer_value(value);
    bson_t child;
    bson_oid_t id;
    if (text && is_id && bson_oid_is_valid(text, strlen(text))) {
        bson_oid_init_from_string(&id, text);
        bson_append_oid(to, key, -1, &id);
    } else if (text) {
        bson_append_utf8(to, key, -1, text, -1);
    } else if (json_is_integer(value) && integer == (int32_t)integer) {
        bson_append_int32(to, key, -1, (int32_t)integer);
    } else if (json_is_number(value)) {
        bson_append_double(to, key, -1, json_number_value(value));
    } else if (json_is_object(value)) {
        bson_append_document_begin(to, key, -1, &child);
        append_members(&child, value, is_top && *key == '$', is_id);
        bson_append_document_end(to, &child);
    } else if (json_is_array(value)) {
        bson_append_array_begin(to, key, -1, &child);
        for (size_t i = 0; i < json_array_size(value); i++) {
            char place[24];
            g_snprintf(place, sizeof place, "%zu", i);
            append(&child, place, json_array_get(value, i), false, is_id);
        }
        bson_append_array_end(to, &child);
    } else {
        bson_append_null(to, key, -1);
    }
}

static void append_members(bson_t *to, json_t *object, bool is_top, bool holds_ids)
{
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        const char *name = is_top && g_str_equal(key, "id") ? "_id" : key;
        bool is_id = is_top && g_str_has_suffix(name, "_id") && !strchr(name, '.');
        append(to, name, value, is_top, holds_ids || is_id);
    }
}

bson_t *mongo_json_to_bson(json_t *object)
{
    bson_t *document = bson_new();
    append_members(document, object, true, false);
    return document;
}

static json_t *read_members(bson_iter_t *members, int depth);

static json_t *read_value(const bson_iter_t *at, int depth)
{
    bson_iter_t members;
    char id[ID_DIGITS + 1];
    switch (bson_iter_type(at)) {
    case BSON_TYPE_OID:
        bson_oid_to_string(bson_iter_oid(at), id);
        return json_string(id);
    case BSON_TYPE_UTF8:
        return json_string(bson_iter_utf8(at, NULL));
    case BSON_TYPE_INT32:
    case BSON_TYPE_INT64:
        return json_integer(bson_iter_as_int64(at));
    case BSON_TYPE_DOUBLE:
        return json_real(bson_iter_double(at));
    case BSON_TYPE_DOCUMENT:
        return depth < MOST_DEPTH && bson_iter_recurse(at, &members)
                   ? read_members(&members, depth + 1)
                   : NULL;
    default:
        return NULL;
    }
}

static json_t *read_members(bson_iter_t *members, int depth)
{
    json_t *object = json_object();
    while (bson_iter_next(members)) {
        const char *key = bson_iter_key(members);
        json_object_set_new(object, !depth && g_str_equal(key, "_id") ? "id" : key,
                            read_value(members, depth) ?: json_null());
    }
    return object;
}

json_t *mongo_json_from_bson(const bson_t *document)
{
    bson_iter_t members;
    return bson_iter_init(&members, document) ? read_members(&members, 0) : json_object();
}
