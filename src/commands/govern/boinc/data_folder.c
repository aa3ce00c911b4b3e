#include "commands/govern/boinc/data_folder.h"

#include "base/folder.h"
#include "base/sysfile.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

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
    /* One that this user may not enter is still the one to name in messages. */
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++)
        if (places[i] && g_file_test(places[i], G_FILE_TEST_IS_DIR))
            return folder_absolute(places[i]);
    return NULL;
}

char *data_folder_password(const char *folder, GError **error)
{
    if (!folder) {
        error_set(error, ERROR_FAILED, "its data folder was not found");
        return NULL;
    }
    g_autofree char *path = g_build_filename(folder, "gui_rpc_auth.cfg", NULL);
    char line[1024] = "";
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    bool done = (fd >= 0 && read(fd, line, sizeof line - 1) >= 0) ||
                error_errno(error, "cannot read %s", path);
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
