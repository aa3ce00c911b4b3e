#include "commands/collect/remote/url.h"

#include <arpa/inet.h>
#include <string.h>

static bool is_loopback(const char *host)
{
    struct in_addr address;
    if (inet_pton(AF_INET, host, &address) == 1)
        return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return g_ascii_strcasecmp(host, "localhost") == 0 || g_str_equal(host, "[::1]");
}

Url *url_parse(const char *text)
{
    g_autoptr(GRegex) form = g_regex_new("^(https?)://((\\[[0-9a-f:.]+\\]|[a-z0-9._-]+)"
                                         "(?::[0-9]{1,5})?)((?:/[a-z0-9._~%+-]+)*)/*\\z",
                                         G_REGEX_CASELESS | G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(form, text, 0, &match))
        return NULL;
    g_auto(GStrv) parts = g_match_info_fetch_all(match);
    Url *url = g_new(Url, 1);
    *url = (Url){.authority = g_strdup(parts[2]),
                 .path = g_strdup(parts[4]),
                 .is_encrypted = g_ascii_strcasecmp(parts[1], "https") == 0,
                 .is_loopback = is_loopback(parts[3])};
    url->text = g_strconcat(url->is_encrypted ? "https://" : "http://", parts[2], parts[4], NULL);
    return url;
}

void url_free(Url *url)
{
    g_free(url->text);
    g_free(url->authority);
    g_free(url->path);
    g_free(url);
}

bool url_is_exposed(const Url *url)
{
    return !url->is_encrypted && !url->is_loopback;
}
