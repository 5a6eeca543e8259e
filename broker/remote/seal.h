/* Has a server finish the seal of a run whose outbox it kept. */
#pragma once

#include "broker/core/broker.h"

/* As late_seal. The receipt is checked to seal that very run. */
int remote_seal(const struct broker *broker, const char *ref, struct entry *entry,
                struct error *err);
