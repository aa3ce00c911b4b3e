/* Completion scripts. Each finds the command that has been typed so far, and offers the commands
 * under it, its options and their values. After "--" it completes the user's own command. */
#pragma once

#include "cli/manual/topic.h"

/* `topics` is as topic_all gives it. */
GString *completion_bash(const GPtrArray *topics);
GString *completion_zsh(const GPtrArray *topics);
GString *completion_fish(const GPtrArray *topics);
