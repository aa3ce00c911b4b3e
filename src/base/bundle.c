#include "base/bundle.h"

#include <glib.h>

void bundle_point_to_host(void)
{
#ifdef GPUGAUGE_BUNDLED
    /* Those of Red Hat, Debian and SUSE. */
    static const char *const AUTHORITIES[] = {"/etc/pki/tls/certs/ca-bundle.crt",
                                              "/etc/ssl/certs/ca-certificates.crt",
                                              "/etc/ssl/ca-bundle.pem"};
    for (size_t i = 0; i < G_N_ELEMENTS(AUTHORITIES); i++)
        if (g_file_test(AUTHORITIES[i], G_FILE_TEST_EXISTS))
            g_setenv("SSL_CERT_FILE", AUTHORITIES[i], FALSE);
    g_setenv("TERMINFO_DIRS", "/etc/terminfo:/lib/terminfo:/usr/share/terminfo", FALSE);
#endif
}
