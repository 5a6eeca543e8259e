/* Removes from a verification's result what it says about ancestors outside the caller's scope. A
 * lineage is always checked in full, but the caller learns only the digests of those ancestors. */
#pragma once

#include "broker/verify/verify.h"

/* `failure` is the verification's error, whose message is filtered too, or NULL if the verification
 * passed. */
int hide_ancestors(const struct broker *broker, struct verification *result, struct error *failure,
                   struct error *err);
