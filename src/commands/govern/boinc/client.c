#include "commands/govern/boinc/client.h"

#include "base/clock.h"
#include "base/folder.h"
#include "base/sysfile.h"
#include "commands/govern/boinc/markup.h"
#include "commands/govern/boinc/rpc.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* Where the BOINC client keeps its files. */

static char *configured_folder(void)
{
    g_autofree char *text = sysfile_text("/etc/boinc-client/config.properties");
    g_auto(GStrv) lines = g_strsplit(text ?: "", "\n", -1);
    for (char **line = lines; *line; line++)
        if (g_str_has_prefix(g_strstrip(*line), "data_dir="))
            return g_strdup(g_strchug(strchr(*line, '=') + 1));
    return NULL;
}

static bool is_in_use(const char *folder)
{
    g_autofree char *state = g_build_filename(folder, "client_state.xml", NULL);
    return g_file_test(state, G_FILE_TEST_EXISTS);
}

char *data_folder_find(const char *given)
{
    if (given)
        return folder_absolute(given);
    g_autofree char *configured = configured_folder();
    g_autofree char *flatpak =
        g_build_filename(g_get_home_dir(), ".var/app/edu.berkeley.BOINC", NULL);
    const char *places[] = {configured, "/var/lib/boinc-client", "/var/lib/boinc", flatpak};
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++)
        if (places[i] && is_in_use(places[i]))
            return folder_absolute(places[i]);
    /* A folder that this user may not enter is still the right one to name in messages. */
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++)
        if (places[i] && g_file_test(places[i], G_FILE_TEST_IS_DIR))
            return folder_absolute(places[i]);
    return NULL;
}

/* The GUI RPC's password, which may be empty. */
static char *data_folder_password(const char *folder, GError **error)
{
    if (!folder) {
        error_set(error, ERROR_FAILED, "its data folder was not found");
        return NULL;
    }
    g_autofree char *path = g_build_filename(folder, "gui_rpc_auth.cfg", NULL);
    char line[1024] = "";
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    bool done = fd >= 0 && read(fd, line, sizeof line - 1) >= 0;
    if (!done)
        error_set_errno(error, "cannot read %s", path);
    sysfile_close(&fd);
    line[strcspn(line, "\n")] = '\0';
    return done ? g_strdup(g_strstrip(line)) : NULL;
}

char *data_folder_project(const char *project_url)
{
    const char *scheme_end = strstr(project_url, "://");
    g_autofree char *name = g_strdup(scheme_end ? scheme_end + 3 : project_url);
    g_strcanon(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS ".-_", '_');
    if (g_str_has_suffix(name, "_"))
        name[strlen(name) - 1] = '\0';
    return name[strspn(name, ".")] ? g_steal_pointer(&name) : g_strdup("_");
}

enum { CATALOG_LIFE_S = 45, MOST_TRIES = 3, CPU_THROTTLE_REASON = 64 };

struct BoincClient {
    char *folder;
    Rpc rpc;
    bool authorised; /* this connection */
    Catalog *catalog;
    double catalog_until_s;
    BoincHost host;
};

BoincClient *boinc_client_new(const char *data_folder, unsigned port)
{
    BoincClient *client = g_new0(BoincClient, 1);
    client->folder = data_folder_find(data_folder);
    client->rpc = (Rpc){.folder = client->folder, .port = port, .fd = -1};
    return client;
}

void boinc_client_free(BoincClient *client)
{
    if (!client)
        return;
    rpc_close(&client->rpc);
    g_clear_pointer(&client->host.tasks, g_ptr_array_unref);
    g_clear_pointer(&client->catalog, catalog_free);
    g_free(client->folder);
    g_free(client);
}

const char *boinc_client_folder(const BoincClient *client)
{
    return client->folder;
}

void boinc_client_invalidate(BoincClient *client)
{
    client->catalog_until_s = 0;
}

bool boinc_client_is_down(const BoincClient *client)
{
    return client->rpc.down;
}

const BoincHost *boinc_client_last_poll(const BoincClient *client)
{
    return client->host.tasks ? &client->host : NULL;
}

/* The client may have restarted between two connections, so nothing cached is kept. */
static bool ensure_connected(BoincClient *client, GError **error)
{
    if (rpc_is_open(&client->rpc))
        return true;
    client->authorised = false;
    boinc_client_invalidate(client);
    return rpc_connect(&client->rpc, error);
}

/* The text of the error that a reply is, or NULL. Old clients leave its element open. */
static char *reply_error(const GString *reply)
{
    if (g_str_has_prefix(reply->str, "<unauthorized"))
        return g_strdup("it wants a password");
    return g_str_has_prefix(reply->str, "<error>")
               ? markup_text(slice_of(reply->str + strlen("<error>")))
               : NULL;
}

static bool fail_refused(const char *operation, const GString *reply, GError **error)
{
    g_autofree char *why = reply_error(reply);
    int length = (int)strcspn(operation + 1, "/>");
    if (why)
        return error_fail(error, "the BOINC client refused %.*s: %s", length, operation + 1, why);
    return error_fail(error, "the BOINC client sent a broken reply to %.*s", length, operation + 1);
}

static GString *query(BoincClient *client, const char *operation, GError **error)
{
    g_autoptr(GString) reply = rpc_exchange(&client->rpc, operation, error);
    g_autofree char *why = reply ? reply_error(reply) : NULL;
    if (why) {
        fail_refused(operation, reply, error);
        return NULL;
    }
    return g_steal_pointer(&reply);
}

static bool read_status(BoincClient *client, GError **error)
{
    const char *operation = "<get_cc_status/>";
    g_autoptr(GString) reply = query(client, operation, error);
    Element status;
    if (!reply)
        return false;
    if (!markup_find(slice_of_string(reply), "cc_status", &status))
        return fail_refused(operation, reply, error);
    unsigned all = catalog_count(markup_child_number(status.inner, "task_suspend_reason"));
    unsigned gpus = catalog_count(markup_child_number(status.inner, "gpu_suspend_reason"));
    client->host.gpu_suspend_reason = all && all != CPU_THROTTLE_REASON ? all : gpus;
    return true;
}

static bool read_catalog(BoincClient *client, GError **error)
{
    if (clock_now_s() < client->catalog_until_s)
        return true;
    g_autoptr(GString) reply = query(client, "<get_state/>", error);
    Catalog *catalog = reply ? catalog_parse(slice_of_string(reply), error) : NULL;
    if (!catalog)
        return false;
    g_clear_pointer(&client->catalog, catalog_free);
    client->catalog = catalog;
    client->catalog_until_s = clock_now_s() + CATALOG_LIFE_S;
    client->host.version = catalog->version;
    client->host.apps = catalog->apps;
    client->host.cpus = catalog->cpus;
    client->host.gpus = catalog->gpus;
    return true;
}

/* New tasks may arrive between get_state and get_results; then both are read again. */
static bool read_tasks(BoincClient *client, GError **error)
{
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        g_clear_pointer(&client->host.tasks, g_ptr_array_unref);
        if (!read_catalog(client, error))
            return false;
        g_autoptr(GString) reply = query(client, "<get_results/>", error);
        unsigned unknown_tasks;
        if (!reply || !(client->host.tasks = boinc_tasks_parse(
                            slice_of_string(reply), client->catalog, &unknown_tasks, error)))
            return false;
        if (unknown_tasks == 0)
            return true;
        boinc_client_invalidate(client);
    }
    return error_fail(error, "the BOINC client lists tasks without their apps");
}

const BoincHost *boinc_client_poll(BoincClient *client, GError **error)
{
    if (ensure_connected(client, error) && read_tasks(client, error) && read_status(client, error))
        return &client->host;
    g_clear_pointer(&client->host.tasks, g_ptr_array_unref);
    rpc_close(&client->rpc);
    return NULL;
}

static GString *offer_password(BoincClient *client, const char *password, GError **error)
{
    g_autoptr(GString) challenge = query(client, "<auth1/>", error);
    if (!challenge)
        return NULL;
    g_autofree char *nonce = markup_child_text(slice_of_string(challenge), "nonce");
    if (!*nonce) {
        fail_refused("<auth1/>", challenge, error);
        return NULL;
    }
    g_autofree char *secret = g_strconcat(nonce, password, NULL);
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_MD5, secret, -1);
    g_autofree char *answer =
        g_strdup_printf("<auth2>\n<nonce_hash>%s</nonce_hash>\n</auth2>", hash);
    return rpc_exchange(&client->rpc, answer, error);
}

bool boinc_client_authorise(BoincClient *client, GError **error)
{
    if (!ensure_connected(client, error))
        return false;
    if (client->authorised)
        return true;
    /* Debian's password is blank, in a file that only the group boinc may read. */
    g_autoptr(GError) unread = NULL;
    g_autofree char *password = data_folder_password(client->folder, &unread);
    g_autoptr(GString) reply = offer_password(client, password ?: "", error);
    client->authorised = reply && markup_find(slice_of_string(reply), "authorized", NULL);
    if (client->authorised)
        return true;
    rpc_close(&client->rpc);
    if (!reply)
        return false;
    if (!markup_find(slice_of_string(reply), "unauthorized", NULL))
        return fail_refused("<auth2>", reply, error);
    if (unread)
        return error_fail(error,
                          "the BOINC client wants its password, but %s; name its folder with "
                          "--data-dir, and run as a member of its group, usually boinc",
                          unread->message);
    return error_fail(error,
                      "the BOINC client refused the password in %s/gui_rpc_auth.cfg; restart the "
                      "client if that file has changed, or name its folder with --data-dir",
                      client->folder);
}

static GString *query_authorised(BoincClient *client, const char *operation, GError **error)
{
    return boinc_client_authorise(client, error) ? rpc_exchange(&client->rpc, operation, error)
                                                 : NULL;
}

/* An error that starts with `harmless`, which may be NULL, counts as a success. */
static bool send_command(BoincClient *client, const char *operation, const char *harmless,
                         GError **error)
{
    g_autoptr(GString) reply = query_authorised(client, operation, error);
    if (!reply)
        return false;
    g_autofree char *why = reply_error(reply);
    if (why ? harmless && slice_starts_with(slice_of(why), harmless)
            : markup_find(slice_of_string(reply), "success", NULL))
        return true;
    rpc_close(&client->rpc);
    return fail_refused(operation, reply, error);
}

/* The client knows fewer escapes than g_markup_escape_text writes. */
static char *escaped(const char *text)
{
    GString *out = g_string_new(NULL);
    for (; *text; text++) {
        if (*text == '&' || *text == '<')
            g_string_append(out, *text == '&' ? "&amp;" : "&lt;");
        else
            g_string_append_c(out, *text);
    }
    return g_string_free(out, FALSE);
}

bool boinc_client_suspend(BoincClient *client, const char *project_url, const char *task,
                          bool suspended, GError **error)
{
    const char *verb = suspended ? "suspend_result" : "resume_result";
    g_autofree char *url = escaped(project_url), *name = escaped(task);
    g_autofree char *operation = g_strdup_printf(
        "<%s>\n<project_url>%s</project_url>\n<name>%s</name>\n</%s>", verb, url, name, verb);
    return send_command(client, operation, suspended ? NULL : "no such", error);
}

bool boinc_client_reread(BoincClient *client, GError **error)
{
    boinc_client_invalidate(client);
    return send_command(client, "<read_cc_config/>", NULL, error);
}

bool boinc_client_get_config(BoincClient *client, const char *project_url, GString **text,
                             GError **error)
{
    g_autofree char *url = escaped(project_url);
    g_autofree char *operation =
        g_strdup_printf("<get_app_config>\n<url>%s</url>\n</get_app_config>", url);
    g_autoptr(GString) reply = query_authorised(client, operation, error);
    if (!reply)
        return false;
    g_autofree char *why = reply_error(reply);
    if (why) {
        if (!strstr(why, "not found"))
            return fail_refused(operation, reply, error);
        return true;
    }
    *text = g_steal_pointer(&reply);
    return true;
}

bool boinc_client_set_config(BoincClient *client, const char *project_url, Slice element,
                             GError **error)
{
    g_autofree char *url = escaped(project_url);
    g_autofree char *operation =
        g_strdup_printf("<set_app_config>\n<url>%s</url>\n%.*s\n</set_app_config>", url,
                        (int)element.length, element.at);
    return send_command(client, operation, NULL, error);
}
