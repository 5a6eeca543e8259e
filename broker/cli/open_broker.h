/* Which broker a command gets: a store's, or a server's. A flag wins over the environment. */
#pragma once

#include "broker/cli/arguments.h"

/* A store that does not exist is made only for the commands that open_broker.c lists. */
int open_broker(struct broker *broker, const struct arguments *arguments, struct error *err);
/* After the command, tells the user if a store was made for it and nothing has said so yet. If the
 * command failed, the words are added to its `failure`. */
void opening_finish(const struct broker *broker, const struct arguments *arguments,
                    struct error *failure);
