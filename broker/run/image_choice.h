/* Which engine and which image a run gets. Choosing stores nothing and starts nothing. */
#pragma once

#include "artifacts/image/image.h"
#include "broker/policy/policy.h"
#include "broker/run/run_request.h"

struct image_choice {
    const struct engine *engine;
    const char *runtime; /* or NULL */
    struct image image;  /* with no name for the host's */
};

/* Fills a zeroed choice, whose image is to be freed. A replay gets the very image that its original
 * had, whatever the name stands for now. */
int image_choice_make(const struct broker *broker, const struct run_request *request,
                      const struct policy *policy, struct image_choice *choice, struct error *err);
