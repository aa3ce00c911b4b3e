#include "base/program.h"

#include <stdlib.h>

char *program_of_ours(const char *name)
{
    static const char *const PLACES[] = {".", "../libexec/gpugauge"};
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *folder = g_path_get_dirname(self ?: "/");
    char *real = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(PLACES) && !real; i++) {
        g_autofree char *path = g_build_filename(folder, PLACES[i], name, NULL);
        real = realpath(path, NULL);
    }
    return real;
}

static void hash_file(GChecksum *sum, const char *path)
{
    g_autoptr(GMappedFile) file = path && g_file_test(path, G_FILE_TEST_IS_REGULAR)
                                      ? g_mapped_file_new(path, FALSE, NULL)
                                      : NULL;
    if (file && g_mapped_file_get_length(file) > 0)
        g_checksum_update(sum, (const guchar *)g_mapped_file_get_contents(file),
                          (gssize)g_mapped_file_get_length(file));
}

/* In "python train.py" or "sh -c 'mpirun ./solver'" the program is among the arguments. */
void program_hash(GChecksum *sum, char **argv, GHashTable *seen)
{
    for (char **argument = argv; *argument; argument++) {
        if (seen && !g_hash_table_add(seen, *argument))
            continue;
        g_autofree char *program = argument == argv ? g_find_program_in_path(*argument) : NULL;
        g_auto(GStrv) words = g_file_test(*argument, G_FILE_TEST_EXISTS)
                                  ? g_strdupv((char *[]){*argument, NULL})
                                  : g_strsplit_set(*argument, " ;", -1);
        hash_file(sum, program);
        for (char **word = words; !program && *word; word++)
            if (g_file_test(*word, G_FILE_TEST_IS_EXECUTABLE) ||
                g_regex_match_simple("\\.(py|sh|pl|rb|jl|js|lua|R)\\z", *word, G_REGEX_RAW, 0))
                hash_file(sum, *word);
    }
}
