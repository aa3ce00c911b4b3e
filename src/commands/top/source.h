/* Where views come from: the GPUs, or a log. */
#pragma once

#include "commands/top/screen.h"

typedef struct Source Source;

struct Source {
    /* Brings the view up to date, without waiting for long, and says whether it changed. Sets
     * `due_s`. False with `error` set is a failure. */
    bool (*advance)(Source *source, HostView *view, Controls *controls, GError **error);
    /* Learns which metrics the screen shows. May be NULL. */
    void (*want)(Source *source, const VisibleMetrics *visible);
    void (*free)(Source *source);
    double due_s; /* the monotonic time at which it wants its next call, if no key comes first */
    int fd;       /* it also wants a call when this is readable; may be -1 */
};

static inline void source_free(Source *source)
{
    source->free(source);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Source, source_free)
