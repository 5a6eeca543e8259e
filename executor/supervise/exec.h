/* Runs a command in a container that already exists, in the same way under bubblewrap and Docker.
 * It connects the command's stdio, sends the command to the container's init (PID 1), enforces the
 * limits until the command ends, and reports how it ended and what it used. */
#pragma once

#include "executor/supervise/container.h"

/* This function is `engine.exec`. */
int exec_in_container(struct container *container, const struct exec_request *request,
                      struct exec_outcome *outcome, struct error *err);

/* Adds what the engine or the init wrote on its stderr to the error, and returns -1. */
int exec_explain_failure(const struct container *container, bool started, struct error *err);
/* Sets the error for a command that could not enter its folder, and returns -1. */
int exec_refuse_cwd(const char *cwd, int cause, struct error *err);
