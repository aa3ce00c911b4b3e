/* Views from this machine's GPUs. Sampling goes on while the view is paused. */
#pragma once

#include "commands/top/source.h"

/* `gpus` is a list of Gpu, which must outlive the source. */
Source *live_source_new(const GPtrArray *gpus, double interval_s);
