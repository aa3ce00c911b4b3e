/* Under sudo the program becomes the user who called it, groups included, before it opens any
 * file. Root is kept in reserve only until the root-only meters and log are open. Without sudo
 * these functions change nothing. */
#pragma once

#include "base/error.h"

/* Acts as the caller from now on. Call it first, while there is one thread. */
bool privilege_drop(GError **error);

/* Opens a regular file for reading, as root if the caller may not. The last part of `path` must
 * be a constant and is not followed as a link, so the caller cannot aim it at another file. */
int privilege_open_meter(const char *path, void *unused);

/* Opens /dev/kmsg for reads that do not wait. Root is used only for the real machine's. */
int privilege_open_kernel_log(const char *sysroot);

/* Whether we are root, or can still become it. */
bool privilege_has_root(void);

/* In a forked child: becomes root again if that is still in reserve. */
void privilege_resume_root(void);

/* Gives up root for good. */
bool privilege_give_up(GError **error);

/* The user that sudo's root has become, or NULL. */
const char *privilege_sudo_user(void);
