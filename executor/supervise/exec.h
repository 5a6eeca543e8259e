/* Runs a command in a container, in the same way under every engine. */
#pragma once

#include "executor/supervise/container.h"

/* This function is `engine.exec`. */
int exec_in_container(struct container *container, const struct exec_request *request,
                      struct exec_outcome *outcome, struct error *err);
