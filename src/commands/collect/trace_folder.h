/* Turns what the NVBit tracer wrote, in either layout, into what a simulator reads: kernelslist.g
 * and plain kernel-*.traceg. The tools' exit statuses say little, so their outputs are checked. */
#pragma once

#include "commands/collect/subprocess.h"

#define TRACE_FOLDER_LIST "kernelslist_processed"

/* `limits` has the folder and the limits. Gives the number of kernels, or 0 on a failure. */
unsigned trace_folder_process(const Subprocess *limits, const char *post_processor, GError **error);
