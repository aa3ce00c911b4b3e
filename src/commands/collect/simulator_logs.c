#include "commands/collect/simulator_logs.h"

#include "base/sysfile.h"
#include "base/text.h"
#include "commands/collect/subprocess.h"

#include <sys/stat.h>
#include <unistd.h>

#define OWN_LOG "logfile.log"

enum { SEARCHED_BYTES = 1 << 20, MOST_QUOTED = 400 };

static const char *const LOGS[] = {SUBPROCESS_LOG, SIMULATOR_STDOUT, OWN_LOG, NULL};

/* Best first. MGPUSim logs through logrus, and its stderr then holds only an address and a stack.
 * It also goes on after an error, so the first error comes before the crash that follows from it.
 * Go itself prints the cause above a stack or the list of flags. */
static const struct {
    const char *log, *pattern;
} CAUSES[] = {
    {OWN_LOG, "\\blevel=(error|fatal|panic) .*"},
    {SUBPROCESS_LOG, "\\blevel=(error|fatal|panic) .*"},
    {SUBPROCESS_LOG, "^(panic: |fatal error: |flag provided but |flag needs |invalid .*value ).*"},
};

bool simulator_logs_include(const char *name)
{
    return g_strv_contains(LOGS, name);
}

/* The first match near the file's end, or NULL. */
static char *search(const char *folder, const char *log, const char *pattern)
{
    int fd = sysfile_open("%s/%s", folder, log);
    struct stat file;
    g_autofree char *text = g_malloc(SEARCHED_BYTES);
    ssize_t length = fstat(fd, &file) == 0
                         ? pread(fd, text, SEARCHED_BYTES, MAX(file.st_size - SEARCHED_BYTES, 0))
                         : -1;
    sysfile_close(&fd);
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (length <= 0 || !g_regex_match_full(regex, text, length, 0, 0, &match, NULL))
        return NULL;
    g_autofree char *line = g_match_info_fetch(match, 0), *start = g_strndup(line, MOST_QUOTED);
    return text_printable(start, NULL);
}

char *simulator_logs_cause(const char *folder)
{
    for (size_t i = 0; i < G_N_ELEMENTS(CAUSES); i++) {
        g_autofree char *line = search(folder, CAUSES[i].log, CAUSES[i].pattern);
        if (line)
            return g_strdup_printf("%s says: %s", CAUSES[i].log, line);
    }
    GString *ends = g_string_new("");
    for (const char *const *log = LOGS; *log; log++) {
        g_autofree char *path = g_build_filename(folder, *log, NULL);
        g_autofree char *line = subprocess_last_line(path);
        if (line)
            g_string_append_printf(ends, "%s%s ends: %s", ends->len ? "; " : "", *log, line);
    }
    return g_string_free(ends, ends->len == 0);
}
