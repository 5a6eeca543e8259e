/* Prepares the user's terminal for `exec --tty`. Each key then goes to the command as it is typed,
 * Ctrl-C included, and the command's own terminal follows the size of the user's. */
#pragma once

#include "broker/run/run.h"

/* Sets the request's `terminal` and `resize_fd`, and makes the terminal raw once the request's
 * `on_start` is called. Without a terminal, the size is 80 by 24. */
int raw_terminal_prepare(struct run_request *request, struct error *err);
/* Puts the terminal back as it was, and drops whatever has been typed and not read. */
void raw_terminal_restore(void);
