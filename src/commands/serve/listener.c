#include "commands/serve/listener.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

/* Each connection inherits it, which bounds what the kernel holds for one that does not read. */
enum { SEND_BUFFER_BYTES = 64 << 10 };

typedef struct addrinfo Address;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Address, freeaddrinfo)

/* Cuts `text` up. */
static void split(char *text, const char **host, const char **port)
{
    char *colon = strrchr(text, ':'), *bracket = strchr(text, ']');
    *host = text;
    *port = LISTENER_PORT;
    if (*text == '[' && bracket && bracket > text + 1 && (!bracket[1] || bracket + 1 == colon)) {
        *host = text + 1;
        *port = bracket[1] ? colon + 1 : LISTENER_PORT;
        *bracket = '\0';
    } else if (colon && colon == strchr(text, ':')) {
        *port = colon + 1;
        *colon = '\0';
    } else if (!text[strspn(text, G_CSET_DIGITS)]) {
        *host = LISTENER_HOST;
        *port = text;
    }
    if (g_str_equal(*host, "localhost"))
        *host = LISTENER_HOST;
}

static Address *resolve(const char *host, const char *port)
{
    Address hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    Address *found = NULL;
    bool sound = g_ascii_string_to_unsigned(port, 10, 0, G_MAXUINT16, NULL, NULL) &&
                 getaddrinfo(host, port, &hints, &found) == 0;
    return sound ? found : NULL;
}

static int listen_on(const Address *address)
{
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){SEND_BUFFER_BYTES}, sizeof(int));
    if (address->ai_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    if (bind(fd, address->ai_addr, address->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0)
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

int listener_open(const char *address, GError **error)
{
    address = address ?: LISTENER_HOST ":" LISTENER_PORT;
    g_autofree char *text = g_strdup(address);
    const char *host, *port;
    split(text, &host, &port);
    g_autoptr(Address) first = resolve(*host ? host : "::", port);
    if (!first) {
        error_set(error, ERROR_USAGE,
                  "--listen: '%s' is not an address such as 9400, 10.0.0.5:9400 or [::1]:9400",
                  address);
        return -1;
    }
    int fd = listen_on(first);
    if (fd < 0 && !*host && errno == EAFNOSUPPORT) {
        g_autoptr(Address) without_ipv6 = resolve("0.0.0.0", port);
        fd = without_ipv6 ? listen_on(without_ipv6) : -1;
    }
    if (fd < 0)
        error_set(error, ERROR_FAILED, "cannot listen on %s: %s; name another with --listen",
                  address, g_strerror(errno));
    return fd;
}

char *listener_url(int fd)
{
    struct sockaddr_storage address = {0};
    socklen_t length = sizeof address;
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    if (getsockname(fd, (struct sockaddr *)&address, &length) == 0)
        getnameinfo((struct sockaddr *)&address, length, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV);
    bool six = address.ss_family == AF_INET6;
    return g_strdup_printf("http://%s%s%s:%s/metrics", six ? "[" : "", host, six ? "]" : "", port);
}
