#include "cli/commands.h"
#include "cli/settings.h"

#include <stdio.h>
#include <string.h>

static const struct {
    const char *name, *arguments, *summary;
    int (*run)(char **args, GError **error);
} COMMANDS[] = {
    {"init", "[gpus=N] [SETTING...]", "make a new machine", command_init},
    {"set", "SETTING...", "change the machine while it runs", command_set},
    {"work", "[OPTION...]", "run a workload; see 'work --help'", command_work},
    {"job", "FILE [OPTION...]", "run a scripted job; see 'job --help'", command_script},
    {"predict", "[OPTION...]", "print a workload's cost at each clock and cap", command_predict},
    {"truth", "", "print what really happened, as JSON", command_truth},
};

static void print_help(void)
{
    puts("Simulated GPUs, which a program finds when LD_LIBRARY_PATH names this program's folder.\n"
         "They live in the file that " STATE_VARIABLE " names.\n\nUsage:");
    for (size_t i = 0; i < G_N_ELEMENTS(COMMANDS); i++)
        printf("  gpugauge-sim %-7s %-22s %s\n", COMMANDS[i].name, COMMANDS[i].arguments,
               COMMANDS[i].summary);
    puts("\nA SETTING is KEY=VALUE for every GPU, or I.KEY=VALUE for GPU I.\n"
         "The first of several choices is the default.");
    settings_print_help();
    puts("\nExample:\n"
         "  export " STATE_VARIABLE "=$PWD/gpus.sim LD_LIBRARY_PATH=build/sim\n"
         "  gpugauge-sim init gpus=2 1.counter=stuck\n"
         "  gpugauge run -- gpugauge-sim work --gpu 1 --seconds 10");
}

static int dispatch(char **args, GError **error)
{
    const char *name = args[0] ?: "";
    bool wants_help = g_strv_contains((const char *const *)args, "--help") ||
                      g_strv_contains((const char *const *)args, "-h");
    if (wants_help && strcmp(name, "work") != 0 && strcmp(name, "job") != 0) {
        print_help();
        return 0;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(COMMANDS); i++)
        if (strcmp(name, COMMANDS[i].name) == 0)
            return COMMANDS[i].run(args, error);
    return error_usage(error, "'%s' is not a command; see 'gpugauge-sim --help'", name);
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    int status = dispatch(argv + (argc > 0), &error);
    if (!error)
        return status;
    fprintf(stderr, "gpugauge-sim: %s\n", error->message);
    return error->domain == GPUGAUGE_ERROR ? error->code : ERROR_USAGE;
}
