/* Writes the manual pages and the shell completion while the project is built, from the same tables
 * as --help. */
#pragma once

#include "base/error.h"

/* topic.c */

typedef struct {
    char *name, letter; /* the letter is 0 if it has none */
    char *value;        /* the placeholder; NULL for a flag */
    char *help;
    bool repeats, value_is_optional;
    char *choices; /* the placeholder's literal words, with spaces between; may be empty */
    bool is_file, is_folder;
} TopicOption;

typedef struct {
    char *words; /* "gpugauge collect profiles" */
    char *summary, *arguments, *examples;
    char *choices; /* the literal words among its arguments, as for an option */
    bool takes_files, takes_command;
    GPtrArray *options, *children;
} Topic;

/* Asks the built `program`, and the programs beside it that it executes. */
Topic *topic_ask(const char *program, GError **error);

void topic_free(Topic *topic);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Topic, topic_free)

/* It, then all under it. The array does not own them. */
GPtrArray *topic_all(Topic *topic);

/* Its last word. */
const char *topic_name(const Topic *topic);

/* Its words with `joint` between. */
char *topic_joined(const Topic *topic, char joint);

/* man_page.c */

/* `guide` is the name of the page in docs/ that tells more of it. */
GString *man_page(const Topic *topic, const char *guide);

/* completion.c */

/* `topics` is as topic_all gives it. */
GString *completion_bash(const GPtrArray *topics);
GString *completion_zsh(const GPtrArray *topics);
GString *completion_fish(const GPtrArray *topics);
