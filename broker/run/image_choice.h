/* Chooses the container engine and the image that a run gets. Choosing stores nothing and starts
 * nothing.
 *
 * If a run inherits changes that earlier runs made to an image, the run is pinned to that exact
 * image. It gets the pinned image even if the image's name now refers to another one. */
#pragma once

#include "artifacts/image/image.h"
#include "broker/policy/policy.h"
#include "broker/run/run_request.h"

struct image_choice {
    const struct engine *engine;
    const char *runtime; /* or NULL */
    struct image image;  /* has no name if the run uses the host's own files */
    /* The image that the run's parent pins, as entry_pinned_image gives it, or NULL. */
    json_t *pin;
};

void image_choice_free(struct image_choice *choice);
/* Sets the choice's `pin` from the entry that would be the run's parent now. The channel is not
 * locked yet, so the run must compare the pin again once it is. */
void image_choice_find_pin(const struct broker *broker, const struct run_request *request,
                           struct image_choice *choice);
/* Fills a choice in which only `pin` may be set. A replay gets exactly the image that its original
 * had. */
int image_choice_make(const struct broker *broker, const struct run_request *request,
                      const struct policy *policy, struct image_choice *choice, struct error *err);
