/* Checks a run request against the policy, and works out the limits, image, grants, inputs and
 * environment that the run gets. A grant is access to something outside the container, such as a
 * host or a mounted folder. This step only decides: it stores nothing, starts no proxy and mounts
 * nothing. */
#pragma once

#include "broker/run/image_choice.h"
#include "broker/run/inputs.h"
#include "broker/run/run.h"

struct admission {
    struct policy policy;
    struct image_choice choice;
    struct limits limits;
    bool scratch;
    bool home;
    struct grants grants;
    struct inputs inputs;
    struct overlaid_folders overlaid;
    struct buffer environment;  /* without the secrets */
    struct buffer with_secrets; /* the whole environment, as the code gets it */
};

void admission_free(struct admission *admission);
/* Fills a zeroed admission. */
int admission_check(const struct broker *broker, const struct run_request *request,
                    struct admission *admission, struct error *err);
/* Chooses the image and the environment again, for a parent that pins another image than the one
 * that admission_check saw. `pin` is NULL if the parent pins none. */
int admission_change_pin(const struct broker *broker, const struct run_request *request,
                         json_t *pin, struct admission *admission, struct error *err);
