#include "commands/collect/row.h"

#include "base/clock.h"

#include <string.h>

const char *const ROW_CASE_KEYS[] = {"gpu",   "machine", "cuda_version", "suite", "benchmark",
                                     "param", NULL};
const char *const ROW_RESULT_KEYS[] = {"stamp", "saved_unix_s", NULL};

/* Arguments are passed and stored in this order, and others after them by name. MongoDB tells
 * documents apart by the order of their keys. */
static const char *const FIRST_KEYS[] = {
    "size",     "sizemult",  "vectorN", "elementN", "log2data",  "log2kernel", "arrayLength",
    "dimX",     "dimY",      "dimZ",    "kernelID", "blockDimX", "blockDimY",  "m",
    "n",        "i",         "j",       "k",        "ni",        "nj",         "nk",
    "alpha",    "beta",      "gamma",   "order",    "d",         "l",          "boxes1d",
    "r",        "lat",       "lng",     "thread",   "block",     "blockSize",  "clusters",
    "features", "iteration", "iters",   "degree"};

const char *row_text(const json_t *row, const char *key)
{
    return json_string_value(json_object_get(row, key));
}

double row_number(const json_t *row, const char *key)
{
    return json_to_quantity(json_object_get(row, key));
}

json_t *row_pick(const json_t *row, const char *const *keys)
{
    json_t *picked = json_object();
    for (; *keys; keys++)
        json_object_set(picked, *keys, json_object_get(row, *keys) ?: json_null());
    return picked;
}

static size_t rank(const char *key)
{
    size_t place = 0;
    while (place < G_N_ELEMENTS(FIRST_KEYS) && !g_str_equal(key, FIRST_KEYS[place]))
        place++;
    return place;
}

static int compare_keys(const void *left, const void *right)
{
    const char *one = *(const char *const *)left, *other = *(const char *const *)right;
    return (int)rank(one) - (int)rank(other) ?: strcmp(one, other);
}

json_t *row_param(json_t *arguments)
{
    g_autoptr(GPtrArray) keys = g_ptr_array_new();
    for (void *at = json_object_iter(arguments); at; at = json_object_iter_next(arguments, at))
        g_ptr_array_add(keys, (char *)json_object_iter_key(at));
    g_ptr_array_sort(keys, compare_keys);
    json_t *param = json_object();
    for (guint i = 0; i < keys->len; i++) {
        const char *key = keys->pdata[i], *text = row_text(arguments, key);
        if (known(row_number(arguments, key)))
            json_put_text(param, key, units_label("%.15g", row_number(arguments, key)).text);
        else if (text && *text)
            json_put_text(param, key, text);
    }
    return param;
}

char *row_param_text(const json_t *row)
{
    GString *text = g_string_new("");
    json_t *param = json_object_get(row, "param");
    for (void *at = json_object_iter(param); at; at = json_object_iter_next(param, at))
        g_string_append_printf(text, "%s-%s: %s", text->len ? ", " : "", json_object_iter_key(at),
                               json_string_value(json_object_iter_value(at)) ?: "");
    return g_string_free(text, FALSE);
}

char *row_label(const json_t *row)
{
    g_autofree char *param = row_param_text(row);
    return g_strdup_printf("%s / %s%s%s", row_text(row, "suite") ?: "-",
                           row_text(row, "benchmark") ?: "-", *param ? " / " : "", param);
}

bool row_has_lost_folder(const json_t *row)
{
    const char *folder = row_text(row, "folder");
    return folder && !g_file_test(folder, G_FILE_TEST_IS_DIR);
}

const char *row_own_folder(const json_t *row)
{
    const char *folder = row_text(row, "folder");
    bool is_ours = folder && g_regex_match_simple("/mnt-collector/traces/trace-[0-9]+\\z", folder,
                                                  G_REGEX_RAW, 0);
    return is_ours ? folder : NULL;
}

bool row_is_id(const char *text)
{
    return text && strlen(text) == 24 && strspn(text, "0123456789abcdef") == 24;
}

Label row_new_id(void)
{
    return units_label("%08x%08x%08x", (unsigned)clock_unix_s(), g_random_int(), g_random_int());
}
