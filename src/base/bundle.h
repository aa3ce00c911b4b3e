/* The tarball's libraries do not know where their data is. In other builds these do nothing.
 * Call them while there is one thread. */
#pragma once

/* The host's, unless the user has named others. */
void bundle_find_certificates(void);

/* The tarball's own, since its ncurses files them in another way than distributions do. */
void bundle_find_terminals(void);
