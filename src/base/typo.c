#include "base/typo.h"

#include <glib.h>
#include <string.h>

unsigned typo_distance(const char *typed, const char *key)
{
    size_t length = strlen(key);
    g_autofree unsigned *row = g_new(unsigned, length + 1);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (; *typed; typed++) {
        unsigned diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            unsigned replaced = diagonal + (*typed != key[j - 1]);
            diagonal = row[j];
            row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

const char *typo_nearest(const char *typed, const char *const *keys)
{
    const char *nearest = *keys;
    for (; *keys; keys++) {
        if (g_str_has_prefix(*keys, typed))
            return *keys;
        if (typo_distance(typed, *keys) < typo_distance(typed, nearest))
            nearest = *keys;
    }
    return nearest;
}
