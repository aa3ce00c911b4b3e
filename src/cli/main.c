#include "base/caller.h"
#include "base/crew.h"
#include "base/signals.h"
#include "cli/command.h"
#include "render/style.h"

#include <fcntl.h>
#include <locale.h>
#include <string.h>
#include <unistd.h>

/* The first is the default. */
static const Command *const COMMANDS[] = {
    &STATUS_COMMAND, &MONITOR_COMMAND, &ANALYZE_COMMAND, &RUN_COMMAND,
    &TUNE_COMMAND,   &SWEEP_COMMAND,   &RESTORE_COMMAND, &REPORT_COMMAND,
    &STUDY_COMMAND,  &NODES_COMMAND,   &DOCTOR_COMMAND,  &NODE_AGENT_COMMAND,
};

static int print_help(void)
{
    puts("Usage: gpugauge [COMMAND] [OPTION...]\n\n"
         "Shows what GPUs are doing, and what a job costs in time and energy.\n\nCommands:");
    for (size_t i = 0; i < G_N_ELEMENTS(COMMANDS); i++)
        if (COMMANDS[i]->summary)
            printf("  %-9s %s\n", COMMANDS[i]->name, COMMANDS[i]->summary);
    puts("\nExamples:\n"
         "  gpugauge                          the same as 'gpugauge status'\n"
         "  gpugauge run -- python train.py   time and energy of a job\n"
         "  gpugauge monitor --help           the options of one command\n"
         "  gpugauge --version");
    return 0;
}

/* Shared flags may come first, as in "gpugauge --sysroot DIR status". */
static char **find_command_word(char **argv)
{
    while (*argv && **argv == '-' && strcmp(*argv, "--") != 0) {
        bool has_value = g_str_equal(*argv, "--sysroot") || g_str_equal(*argv, "--gpus");
        argv += has_value && argv[1] ? 2 : 1;
    }
    return *argv && **argv != '-' ? argv : NULL;
}

static int dispatch(char **argv, GError **error)
{
    const char *first = *argv ?: "";
    if (g_str_equal(first, "help") && argv[1])
        return dispatch((char *[]){argv[1], "--help", NULL}, error);
    if (g_strv_contains((const char *[]){"help", "--help", "-h", NULL}, first))
        return print_help();
    if (g_str_equal(first, "--version") || g_str_equal(first, "-V"))
        return puts("gpugauge " GPUGAUGE_VERSION) == EOF;

    char **word = find_command_word(argv);
    if (!word)
        return command_invoke(COMMANDS[0], argv, error);
    for (size_t i = 0; i < G_N_ELEMENTS(COMMANDS); i++) {
        if (!g_str_equal(*word, COMMANDS[i]->name))
            continue;
        memmove(argv + 1, argv, (size_t)(word - argv) * sizeof *argv);
        return command_invoke(COMMANDS[i], argv + 1, error);
    }
    return error_usage(error, "'%s' is not a command; see 'gpugauge --help'", *word);
}

int main(G_GNUC_UNUSED int argc, char **argv)
{
    /* Only the character set, and always the same one: output does not follow the locale. */
    setlocale(LC_CTYPE, "C.UTF-8");
    signals_init();
    /* A file that took the place of a closed stream would get what is printed to it. */
    for (int stream = 0; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0)
            open("/dev/null", O_RDWR | O_CLOEXEC);

    g_autoptr(GError) error = NULL;
    int status = caller_become(&error) ? dispatch(argv + 1, &error) : ERROR_FAILED;
    if ((fflush(stdout) != 0 || ferror(stdout)) && !error)
        error_set_errno(&error, "cannot write the result");
    if (error) {
        style_message("%s", error->message);
        status = error_exit_status(error);
    }
    signals_die_if_interrupted(status);
    /* A driver's exit handlers would wait for the call that is stuck inside it. */
    if (crew_is_busy())
        _exit(status);
    return status;
}
