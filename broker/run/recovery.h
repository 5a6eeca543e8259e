/* Cleans up after brokers that died: ends what is left of their runs, and records each as
 * `interrupted`. What cannot be done now, on a full disk say, is left for the next attempt, so that
 * it never stands between a user and their data. */
#pragma once

#include "broker/core/broker.h"

void recovery_run(const struct broker *broker);
/* The same for one run, whose lock the caller holds. Fails if it keeps its intent. */
int recovery_of_held(const struct broker *broker, const char *id, struct error *err);
