/* One node's part of an experiment over many: it holds settings and measures as it is asked to on
 * stdin, and restores its GPUs when that ends. */
#pragma once

#include "experiment/experiment.h"

/* `spec_text` is from node_spec_write. */
bool node_agent_serve(const char *spec_text, const char *sysroot, Meters *meters, GError **error);
