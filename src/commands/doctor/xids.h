/* Doctor's findings on NVIDIA's Xid errors. `logged` is an array of LoggedXid. */
#pragma once

#include "device/gpus.h"

/* Those of one GPU: in the log, which may be NULL, and those that came while it was read. */
void examine_xids(GPtrArray *findings, const char *subject, const Gpu *gpu, const GArray *logged);

/* Those of cards that the driver no longer shows. */
void examine_stray_xids(GPtrArray *findings, const Gpus *gpus, const GArray *logged);
