/* Where scenes come from: the GPUs, or a log. */
#pragma once

#include "commands/top/screen.h"

typedef struct Source Source;

struct Source {
    /* Brings the scene up to date, without waiting for long, and says whether it changed. Sets
     * `due_s`. False with `error` set is a failure. */
    bool (*advance)(Source *source, Scene *scene, Controls *controls, const Needs *needs,
                    GError **error);
    void (*free)(Source *source);
    double due_s; /* the monotonic time at which it wants its next call, if no key comes first */
};

static inline void source_free(Source *source)
{
    source->free(source);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Source, source_free)
