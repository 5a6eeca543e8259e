/* Tests a container's isolation with a drill, which is a run whose command is Outseal's own program
 * of probes. Each probe tries to get out of the container and reach a canary, a harmless target on
 * the host. The run's signed record has a table of the results. A target counts as reached if
 * either the probe reports success or the canary notices the probe.
 *
 * A drill contacts none of the hosts or gateways that its flags allow. (A gateway is a local
 * address that the proxy forwards to one URL prefix.) If the flags allow a mount or a gateway, the
 * drill adds its own mount or gateway and tests that instead. */
#pragma once

#include "broker/run/run.h"

#define DRILL_BLOCKED "blocked"
#define DRILL_GRANTED "granted"
#define DRILL_REACHED "reached" /* The probe reached something that was not granted. */
#define DRILL_UNKNOWN "unknown" /* The probes did not finish normally. */

/* Works as run_execute does, for a request that has no command. The drill sets an environment
 * variable of this process while it runs. */
int drill_execute(const struct broker *broker, const struct run_request *flags, struct entry *entry,
                  struct error *err);
/* Returns how many rows of a drill's table have this result. */
size_t drill_count(const struct entry *entry, const char *result);
