/* A user database on a server that does not answer: each look-up takes a minute, and fails. */
#include <pwd.h>
#include <unistd.h>

// NOLINTNEXTLINE(readability-*): the signature is libc's
int getpwuid_r(uid_t uid, struct passwd *entry, char *text, size_t size, struct passwd **found)
{
    (void)uid, (void)entry, (void)text, (void)size;
    sleep(60);
    *found = NULL;
    return 0;
}
