/* Removes from the result of verifying a step the details of the earlier steps that the caller's
 * token does not allow it to see. All of a step's ancestors are always checked, but the caller
 * learns only the digests of the hidden ones. */
#pragma once

#include "broker/verify/verify.h"

/* `failure` is the verification's error, whose message is filtered too, or NULL if the verification
 * passed. */
int hide_ancestors(const struct broker *broker, struct verification *result, struct error *failure,
                   struct error *err);
