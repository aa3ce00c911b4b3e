/* Runs a target on the files that are named, in builds without libFuzzer. */
#include "fuzz.h"

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        g_autofree char *bytes = NULL;
        size_t length;
        g_printerr("%s\n", argv[i]);
        g_assert_true(g_file_get_contents(argv[i], &bytes, &length, NULL));
        LLVMFuzzerTestOneInput((const uint8_t *)bytes, length);
    }
    return argc < 2;
}
