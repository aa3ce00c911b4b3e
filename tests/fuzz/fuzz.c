#include "fuzz.h"

#include "base/folder.h"
#include "base/io.h"

#include <fcntl.h>
#include <locale.h>
#include <stdlib.h>
#include <unistd.h>

static char *folder, *shown;
static size_t shown_length;

__attribute__((constructor)) static void set_up(void)
{
    setlocale(LC_CTYPE, "C.UTF-8");
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    fuzz_one((Slice){length ? (const char *)bytes : "", length});
    return 0;
}

Slice fuzz_part(Slice *input)
{
    static const char DIVIDER[] = "\n%%\n";
    const char *end = slice_end(*input);
    const char *found = memmem(input->at, input->length, DIVIDER, strlen(DIVIDER));
    const char *next = found ? found + strlen(DIVIDER) : end;
    Slice part = {input->at, (size_t)((found ?: end) - input->at)};
    *input = (Slice){next, (size_t)(end - next)};
    return part;
}

char *fuzz_text(Slice *input)
{
    Slice part = fuzz_part(input);
    return g_strndup(part.at, part.length);
}

char **fuzz_lines(Slice *input)
{
    g_autofree char *text = fuzz_text(input);
    return g_strsplit(text, "\n", -1);
}

char *fuzz_option(char **lines, const char *name)
{
    return (char *)g_environ_getenv(lines, name);
}

static void remove_folder(void)
{
    folder_remove(folder, NULL);
}

const char *fuzz_folder(void)
{
    if (!folder) {
        folder = g_dir_make_tmp("gpugauge-fuzz-XXXXXX", NULL);
        g_assert_nonnull(folder);
        atexit(remove_folder);
    }
    return folder;
}

const char *fuzz_file(const char *name, Slice contents)
{
    g_autofree char *path = g_build_filename(fuzz_folder(), name, NULL);
    /* O_TRUNC would have ext4 write each input to the disk. */
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    g_assert_true(fd >= 0 && io_write(fd, contents.at, contents.length) == contents.length &&
                  ftruncate(fd, (off_t)contents.length) == 0);
    close(fd);
    return g_intern_string(path);
}

bool fuzz_outcome(bool succeeded, GError **error)
{
    if (succeeded)
        g_assert_no_error(*error);
    else
        g_assert_true(*error && *(*error)->message);
    g_clear_error(error);
    return succeeded;
}

FILE *fuzz_terminal_open(void)
{
    return open_memstream(&shown, &shown_length);
}

void fuzz_terminal_close(FILE *terminal)
{
    fclose(terminal);
    g_assert_true(g_utf8_validate(shown, (gssize)shown_length, NULL));
    for (const char *at = shown; *at; at = g_utf8_next_char(at))
        g_assert_true(*at == '\n' || !g_unichar_iscntrl(g_utf8_get_char(at)));
    g_clear_pointer(&shown, free);
}

void fuzz_check_json(json_t *value)
{
    g_autofree char *text = json_dumps(value, JSON_COMPACT);
    g_assert_nonnull(text);
    g_autoptr(json_t) again = json_loads(text, 0, NULL);
    g_assert_true(json_equal(value, again));
    json_decref(value);
}
