/* The tarball's libraries do not know where this host keeps its data. */
#pragma once

/* Tells them of the certificates and the terminal descriptions, unless the user has. In other
 * builds it does nothing. Call it while there is one thread. */
void bundle_point_to_host(void);
