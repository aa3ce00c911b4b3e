#include "base/bundle.h"

#include "base/program.h"

#ifndef GPUGAUGE_BUNDLED
#define GPUGAUGE_BUNDLED 0
#endif

void bundle_find_certificates(void)
{
    /* Those of Red Hat, Debian and SUSE. */
    static const char *const PLACES[] = {"/etc/pki/tls/certs/ca-bundle.crt",
                                         "/etc/ssl/certs/ca-certificates.crt",
                                         "/etc/ssl/ca-bundle.pem"};
    for (size_t i = 0; GPUGAUGE_BUNDLED && i < G_N_ELEMENTS(PLACES); i++)
        if (g_file_test(PLACES[i], G_FILE_TEST_EXISTS))
            g_setenv("SSL_CERT_FILE", PLACES[i], FALSE);
}

void bundle_find_terminals(void)
{
    g_autofree char *folder = GPUGAUGE_BUNDLED ? program_of_ours("terminfo") : NULL;
    if (folder)
        g_setenv("TERMINFO_DIRS", folder, TRUE);
}
