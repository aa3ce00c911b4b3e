/* Scenes from a reel, one host at a time. */
#pragma once

#include "top/reel.h"
#include "top/source.h"

/* The reel must outlive the source. */
Source *replay_new(Reel *reel);
