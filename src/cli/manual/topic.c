/* A command as its --help describes it, with the commands under it. Manual pages and shell
 * completion are written from this, while the project is built. */
#include "cli/manual/manual.h"

#include "base/program.h"
#include "render/json.h"

#include <string.h>

static char *text_of(const json_t *object, const char *key)
{
    return g_strdup(json_string_value(json_object_get(object, key)));
}

static bool flag_of(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

/* Of "none|MIN[,MAX]", only "none" can be typed as it stands. */
static char *choices_of(const char *value)
{
    GString *choices = g_string_new("");
    g_auto(GStrv) words = g_strsplit_set(value ?: "", "[|]", -1);
    for (char **word = words; *word; word++)
        if (g_regex_match_simple("^[a-z][a-z0-9-]*$", *word, 0, 0))
            g_string_append_printf(choices, "%s%s", choices->len ? " " : "", *word);
    return g_string_free(choices, FALSE);
}

static TopicOption *option_new(const json_t *entry)
{
    TopicOption *option = g_new(TopicOption, 1);
    char *value = text_of(entry, "value");
    *option = (TopicOption){
        .name = text_of(entry, "name"),
        .letter = (char)json_integer_value(json_object_get(entry, "letter")),
        .value = value,
        .help = text_of(entry, "help"),
        .repeats = flag_of(entry, "repeats"),
        .value_is_optional = flag_of(entry, "value_is_optional"),
        .choices = choices_of(value),
        .is_file = value && g_str_has_prefix(value, "FILE"),
        .is_folder = g_strcmp0(value, "DIR") == 0,
    };
    return option;
}

static void option_free(TopicOption *option)
{
    g_free(option->name);
    g_free(option->value);
    g_free(option->help);
    g_free(option->choices);
    g_free(option);
}

static Topic *topic_new(const json_t *description, GError **error);

/* A program that was left out of the build gets no topic. */
static bool add_child(Topic *topic, const json_t *description, GError **error)
{
    const char *program = json_string_value(json_object_get(description, "program"));
    g_autofree char *path = program ? program_of_ours(program) : NULL;
    if (program && !path)
        return true;
    Topic *child = program ? topic_ask(path, error) : topic_new(description, error);
    if (!child)
        return false;
    /* The list of commands has the shorter summary. */
    g_free(child->summary);
    child->summary = text_of(description, "summary");
    g_ptr_array_add(topic->children, child);
    return true;
}

static Topic *topic_new(const json_t *description, GError **error)
{
    g_autoptr(Topic) topic = g_new(Topic, 1);
    *topic = (Topic){
        .words = text_of(description, "words"),
        .summary = text_of(description, "summary"),
        .arguments = text_of(description, "arguments"),
        .examples = text_of(description, "examples"),
        .takes_files = flag_of(description, "takes_files"),
        .takes_command = flag_of(description, "takes_command"),
        .options = g_ptr_array_new_with_free_func((GDestroyNotify)option_free),
        .children = g_ptr_array_new_with_free_func((GDestroyNotify)topic_free),
    };
    topic->choices = choices_of(topic->arguments);
    const json_t *options = json_object_get(description, "options");
    for (size_t i = 0; i < json_array_size(options); i++)
        g_ptr_array_add(topic->options, option_new(json_array_get(options, i)));
    const json_t *commands = json_object_get(description, "commands");
    for (size_t i = 0; i < json_array_size(commands); i++)
        if (!add_child(topic, json_array_get(commands, i), error))
            return NULL;
    return g_steal_pointer(&topic);
}

Topic *topic_ask(const char *program, GError **error)
{
    g_autofree char *said = NULL;
    if (!g_spawn_sync(NULL, (char *[]){(char *)program, "--describe", NULL}, NULL, G_SPAWN_DEFAULT,
                      NULL, NULL, &said, NULL, NULL, error))
        return NULL;
    g_autoptr(json_t) description = json_loads(said, 0, NULL);
    if (!description) {
        error_set(error, ERROR_FAILED, "%s did not describe its commands", program);
        return NULL;
    }
    return topic_new(description, error);
}

void topic_free(Topic *topic)
{
    g_free(topic->words);
    g_free(topic->summary);
    g_free(topic->arguments);
    g_free(topic->examples);
    g_free(topic->choices);
    g_ptr_array_unref(topic->options);
    g_ptr_array_unref(topic->children);
    g_free(topic);
}

static void gather(void *topic, void *all)
{
    g_ptr_array_add(all, topic);
    g_ptr_array_foreach(((Topic *)topic)->children, gather, all);
}

GPtrArray *topic_all(Topic *topic)
{
    GPtrArray *all = g_ptr_array_new();
    gather(topic, all);
    return all;
}

const char *topic_name(const Topic *topic)
{
    const char *space = strrchr(topic->words, ' ');
    return space ? space + 1 : topic->words;
}

char *topic_joined(const Topic *topic, char joint)
{
    return g_strdelimit(g_strdup(topic->words), " ", joint);
}
