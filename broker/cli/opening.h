/* Which broker a command gets: a store's, or a server's. A flag wins over the environment. */
#pragma once

#include "broker/cli/arguments.h"

int opening_open(struct broker *broker, const struct arguments *arguments, struct error *err);
