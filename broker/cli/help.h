#pragma once

#include "broker/cli/command.h"

void help_general(void);
void help_command(const struct command *command);
