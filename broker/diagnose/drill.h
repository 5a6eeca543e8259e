/* A drill is a run whose command is the project's own probes. Its receipt signs a table of what
 * they reached, by their word or by that of the canaries. It contacts no granted host or gateway:
 * to test those doors it adds a mount and a gateway of its own, if the flags have any of that kind.
 */
#pragma once

#include "broker/run/run.h"

#define DRILL_BLOCKED "blocked"
#define DRILL_GRANTED "granted"
#define DRILL_REACHED "reached" /* beyond the grants */
#define DRILL_UNKNOWN "unknown" /* the probes did not end well */

/* As run_execute, but the request has no command. It sets a variable of this process. */
int drill_execute(const struct broker *broker, const struct run_request *flags, struct entry *entry,
                  struct error *err);
/* How many rows of a drill's table have this result. */
size_t drill_count(const struct entry *entry, const char *result);
