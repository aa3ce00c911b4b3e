/* The text of app_config.xml: read as the client reads it, and edited so that only the bytes that
 * must change do. An empty text stands for a missing file. It does no input or output. */
#pragma once

#include "base/error.h"
#include "base/slice.h"
#include "commands/govern/boinc/host.h"
#include "commands/govern/boinc/markup.h"

#define APP_CONFIG_MARK "\xef\xbb\xbf" /* of byte order; the client ignores a file that has one */
#define APP_CONFIG_EMPTY "<app_config>\n</app_config>\n"

Slice app_config_unmarked(Slice text);

/* Its <app_config> element. An error, which starts with the line, if the client would reject the
 * text for anything but that mark. */
bool app_config_root(Slice text, Element *root, GError **error);

/* Takes the app's next <app> or <app_version> from `rest`, which starts as the root's inside. */
bool app_config_next_block(Slice *rest, const char *app, Element *block);

/* The last child of this name, which is the one that counts. One like <name/> does not. */
bool app_config_last(Slice parent, const char *name, Element *found);

/* That child's value, or NAN. */
double app_config_number(Slice parent, const char *name);

/* The most tasks of the app that the text lets the host run, and the element that says so.
 * Infinite if there is no limit. */
double app_config_limit(Slice text, const char *app, const char **element);

/* What set_app_config would lose or spoil, such as "its comments"; NULL if nothing. */
char *app_config_rpc_loss(Slice text);

/* Gives every GPU version this gpu_usage. Where the text has no CPU share that the client would
 * accept, each version keeps the one that it has. */
GString *app_config_set_share(Slice text, const char *app, const GArray *versions, double gpu_usage,
                              GError **error);

/* Gives every GPU version the GPU and CPU shares that `versions` holds. */
GString *app_config_pin_shares(Slice text, const char *app, const GArray *versions, GError **error);

/* Takes app_config_set_share back: `original` and `versions` are from before it. Changes by others
 * stay; where they are in the app's own blocks, these get the old shares rather than the old bytes.
 */
GString *app_config_undo(Slice text, Slice original, const char *app, const GArray *versions,
                         GError **error);
