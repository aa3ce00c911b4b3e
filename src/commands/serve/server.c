#include "commands/serve/server.h"

#include "base/clock.h"
#include "commands/serve/text_format.h"

#include <microhttpd.h>
#include <string.h>

#if MHD_VERSION >= 0x00097002
typedef enum MHD_Result Verdict;
#else
typedef int Verdict;
#endif

typedef struct MHD_Connection Connection;
typedef struct MHD_Response Response;

enum {
    MOST_CLIENTS = 256,
    SPARE_CLIENTS = 64, /* for those that have been dropped and are not yet closed */
    CLIENT_BYTES = 8 << 10,
    MOST_EDITIONS = 8, /* of the page, that slow readers may keep in memory */
    IDLE_S = 120,
};

typedef struct {
    GList link; /* its data is NULL once it has been dropped */
    int fd;
    guint64 edition; /* that it is being sent, or 0 */
} Client;

struct Server {
    struct MHD_Daemon *daemon;

    GMutex lock;
    GString *page;
    bool page_is_new;
    double until_s, scraped_s;

    /* These are the server thread's own. */
    Response *response;
    guint64 edition;
    GQueue clients; /* the one that has gone longest without a request is first */
};

/* The library closes it, once it sees the end of the stream. */
static void drop(Server *server, Client *client)
{
    shutdown(client->fd, SHUT_RDWR);
    g_queue_unlink(&server->clients, &client->link);
    client->link.data = NULL;
}

static void on_connection(void *data, Connection *connection, void **context,
                          enum MHD_ConnectionNotificationCode event)
{
    Server *server = data;
    Client *client = *context;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
        if (client && client->link.data)
            g_queue_unlink(&server->clients, &client->link);
        g_clear_pointer(context, g_free);
        return;
    }
    if (server->clients.length >= MOST_CLIENTS)
        drop(server, server->clients.head->data);
    *context = client = g_new0(Client, 1);
    client->fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    client->link.data = client;
    g_queue_push_tail_link(&server->clients, &client->link);
}

static Client *client_of(Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static void on_completed(G_GNUC_UNUSED void *data, Connection *connection,
                         G_GNUC_UNUSED void **request,
                         G_GNUC_UNUSED enum MHD_RequestTerminationCode why)
{
    Client *client = client_of(connection);
    if (client)
        client->edition = 0;
}

static Response *response_new(const char *text, size_t length, const char *type)
{
    Response *response =
        MHD_create_response_from_buffer(length, (void *)text, MHD_RESPMEM_MUST_COPY);
    if (response)
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    return response;
}

static Verdict say(Connection *connection, unsigned status, const char *text)
{
    Response *response = response_new(text, strlen(text), "text/plain; charset=utf-8");
    if (!response)
        return MHD_NO;
    if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
        MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    Verdict verdict = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return verdict;
}

static void drop_laggards(Server *server)
{
    for (GList *link = server->clients.head, *next; link; link = next) {
        next = link->next;
        Client *client = link->data;
        if (client->edition && client->edition + MOST_EDITIONS <= server->edition)
            drop(server, client);
    }
}

/* All scrapes of one page share one copy of it. NULL if there is no fresh page. */
static Response *current_response(Server *server)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&server->lock);
    server->scraped_s = clock_now_s();
    if (server->page_is_new) {
        g_clear_pointer(&server->response, MHD_destroy_response);
        server->response = response_new(server->page->str, server->page->len, PAGE_CONTENT_TYPE);
        server->page_is_new = false;
        server->edition++;
        drop_laggards(server);
    }
    return server->scraped_s <= server->until_s ? server->response : NULL;
}

static Verdict scrape(Server *server, Connection *connection)
{
    Response *response = current_response(server);
    if (!response)
        return say(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "There is no fresh sample.\n");
    Client *client = client_of(connection);
    client->edition = server->edition;
    if (client->link.data) {
        g_queue_unlink(&server->clients, &client->link);
        g_queue_push_tail_link(&server->clients, &client->link);
    }
    return MHD_queue_response(connection, MHD_HTTP_OK, response);
}

static Verdict on_request(void *data, Connection *connection, const char *path, const char *method,
                          G_GNUC_UNUSED const char *version, G_GNUC_UNUSED const char *body,
                          size_t *body_length, void **request)
{
    if (!g_str_equal(method, MHD_HTTP_METHOD_GET) && !g_str_equal(method, MHD_HTTP_METHOD_HEAD))
        return say(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "Use GET.\n");
    /* An answer before the request has ended would close the connection. */
    if (!*request || *body_length) {
        *request = data;
        *body_length = 0;
        return MHD_YES;
    }
    if (g_str_equal(path, "/metrics"))
        return scrape(data, connection);
    return say(connection, g_str_equal(path, "/") ? MHD_HTTP_OK : MHD_HTTP_NOT_FOUND,
               "gpugauge's metrics are at /metrics.\n");
}

Server *server_start(int listener, GError **error)
{
    Server *server = g_new0(Server, 1);
    g_mutex_init(&server->lock);
    server->page = g_string_new("");
    server->until_s = server->scraped_s = -INFINITY;
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, listener, NULL},
        {MHD_OPTION_CONNECTION_LIMIT, MOST_CLIENTS + SPARE_CLIENTS, NULL},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, CLIENT_BYTES, NULL},
        {MHD_OPTION_CONNECTION_TIMEOUT, IDLE_S, NULL},
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, server},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_completed, server},
        {MHD_OPTION_END, 0, NULL},
    };
    server->daemon =
        MHD_start_daemon(MHD_USE_EPOLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, on_request,
                         server, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
    if (server->daemon)
        return server;
    error_set_errno(error, "cannot start the HTTP server");
    server_stop(server);
    return NULL;
}

void server_stop(Server *server)
{
    g_clear_pointer(&server->daemon, MHD_stop_daemon);
    g_clear_pointer(&server->response, MHD_destroy_response);
    g_string_free(server->page, TRUE);
    g_mutex_clear(&server->lock);
    g_free(server);
}

void server_publish(Server *server, const GString *page, double until_s)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&server->lock);
    g_string_assign(server->page, page->str);
    server->page_is_new = true;
    server->until_s = until_s;
}

double server_scraped_s(Server *server)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&server->lock);
    return server->scraped_s;
}
