/* Changes to an app's share in the text of app_config.xml. Pure. Only the bytes that must change
 * do, and an empty text stands for a missing file. `versions` holds the app's BoincVersions. */
#pragma once

#include "base/slice.h"
#include "commands/govern/boinc/host.h"

/* Gives every GPU version this gpu_usage. Where the text has no CPU share that the client would
 * accept, each version keeps the one that it has. */
GString *edit_set_share(Slice text, const char *app, const GArray *versions, double gpu_usage,
                        GError **error);

/* Gives every GPU version the GPU and CPU shares that `versions` holds. */
GString *edit_pin_shares(Slice text, const char *app, const GArray *versions, GError **error);

/* Takes edit_set_share back: `original` and `versions` are from before it. Changes by others stay;
 * where they are in the app's own blocks, these get the old shares rather than the old bytes. */
GString *edit_undo(Slice text, Slice original, const char *app, const GArray *versions,
                   GError **error);
