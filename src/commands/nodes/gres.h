/* Slurm's lists of resources, read in place. */
#pragma once

#include "base/slice.h"

/* name[:type][:no_consume][:count][(detail)] */
typedef struct {
    Slice name, type, detail; /* the last two may be empty */
    double count;             /* 1 if not given; K, M, G, T and P are powers of 1024 */
    bool consumable;
} Gres;

/* Each takes the next entry and moves `list` past it. Commas in parentheses separate nothing, and
 * "(null)" and "N/A" are no entries. False at the end. */
bool gres_next_item(const char **list, Slice *item);
bool gres_next(const char **list, Gres *gres);

/* From a list such as "cpu=2,gres/gpu=1,gres/gpu:a100=1", the figure for `name` and `type`. With a
 * NULL `type` it is the untyped figure, or else the sum of the typed. NAN if there is none. */
double gres_in_tres(const char *tres, const char *name, const char *type);
