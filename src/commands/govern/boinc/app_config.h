/* The text of app_config.xml, read as the client reads it. Pure. */
#pragma once

#include "base/error.h"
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
