/* Scenes from a reel, one host at a time. */
#pragma once

#include "commands/top/replay_index.h"
#include "commands/top/source.h"

/* The reel must outlive the source. */
Source *replay_new(Reel *reel);
