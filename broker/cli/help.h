/* Prints the text of --help from the table of commands. */
#pragma once

#include "broker/cli/command.h"

void help_general(void);
void help_command(const struct command *command);
/* Visits the flags that help lists, which are the command's own and then the common flags.
 * `command` is NULL for the general help. */
void help_each_flag(const struct command *command, void (*visit)(const struct flag *flag));
