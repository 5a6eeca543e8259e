/* Decides whether a command works on a local store or through a server, and opens that store or
 * connection. A flag takes precedence over the environment. It also tells the user when a new store
 * was created for the command. */
#pragma once

#include "broker/cli/arguments.h"

/* A store that does not exist is created only if the command's `new_store` rule allows it. */
int open_broker(struct broker *broker, const struct arguments *arguments, struct error *err);
/* After the command, tells the user if a store was made for it and nothing has said so yet. If the
 * command failed, the words are added to its `failure`. */
void open_broker_report_new_store(const struct broker *broker, const struct arguments *arguments,
                                  struct error *failure);
