/* Stores and reads the list of host names that a run's code looked up but was not allowed to reach,
 * so that the run's summary can say which hosts to allow.
 *
 * The code chose those names, and may have taken them from an input or a variable. So the list is
 * treated as the run's output is: the run's signed record holds only its digest, pruning the run
 * erases it, and an export carries it only on request. */
#pragma once

#include "broker/core/broker.h"
#include "net/egress/rules.h"

/* Stores the first names of `exec_outcome.unresolved`, if it has any. A name is left out if it is
 * not a host's, or if it gives away a secret. */
int unresolved_store(const struct broker *broker, const struct egress_rules *egress_rules,
                     const char *names, struct entry *entry, struct error *err);
/* Makes an array of the names. It is empty if the list was pruned, or was left out of a bundle. */
int unresolved_load(const struct broker *broker, const struct entry *entry, json_t **names,
                    struct error *err);
