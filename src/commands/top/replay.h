/* Views from a replay index, one host at a time. */
#pragma once

#include "commands/top/replay_index.h"
#include "commands/top/source.h"

/* The index must outlive the source. */
Source *replay_new(ReplayIndex *index);
