#include "cli/describe.h"

static json_t *describe_options(const Command *command)
{
    json_t *options = json_array();
    g_autoptr(GPtrArray) tables = command_options(command);
    for (guint i = 0; i < tables->len; i++)
        for (const GOptionEntry *entry = tables->pdata[i]; entry->long_name; entry++)
            if (!(entry->flags & G_OPTION_FLAG_HIDDEN))
                json_array_append_new(
                    options,
                    json_pack("{ss si so ss sb sb}", "name", entry->long_name, "letter",
                              entry->short_name, "value", json_text(entry->arg_description), "help",
                              entry->description, "repeats",
                              entry->arg == G_OPTION_ARG_FILENAME_ARRAY, "value_is_optional",
                              entry->flags & G_OPTION_FLAG_OPTIONAL_ARG));
    return options;
}

json_t *describe_command(const char *program, const Command *command)
{
    if (command->program)
        return json_pack("{ss ss}", "program", command->program, "summary", command->summary);
    return json_pack("{ss++ ss so ss sb sb so}", "words", program, " ", command->name, "summary",
                     command->summary, "arguments", json_text(command->arguments), "examples",
                     command->examples, "takes_files", command->traits & TAKES_FILES,
                     "takes_command", command->traits & TAKES_COMMAND, "options",
                     describe_options(command));
}

json_t *describe_program(const Program *program)
{
    json_t *commands = json_array();
    for (const Command *const *command = program->commands; *command; command++)
        if ((*command)->summary)
            json_array_append_new(commands, describe_command(program->name, *command));
    json_t *options = program->has_default ? describe_options(*program->commands) : json_array();
    if (program->has_default)
        json_array_append_new(options, json_pack("{ss si ss}", "name", "version", "letter", 'V',
                                                 "help", "Print the version"));
    return json_pack("{ss ss ss so so}", "words", program->name, "summary", program->summary,
                     "examples", program->examples, "commands", commands, "options", options);
}
