/* Chooses the engine and the image that a run gets. Choosing stores nothing and starts nothing. */
#pragma once

#include "artifacts/image/image.h"
#include "broker/policy/policy.h"
#include "broker/run/run_request.h"

struct image_choice {
    const struct engine *engine;
    const char *runtime; /* or NULL */
    struct image image;  /* has no name if the run uses the host's own files */
};

/* Fills a zeroed choice, whose image the caller frees. A replay gets exactly the image that its
 * original had, whatever that image's name stands for now. */
int image_choice_make(const struct broker *broker, const struct run_request *request,
                      const struct policy *policy, struct image_choice *choice, struct error *err);
