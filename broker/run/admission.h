/* Checks a run request against the policy, and works out the limits, image, grants, inputs and
 * environment that the run gets. A grant is access to something outside the container, such as a
 * host or a mounted folder. This step only decides: it stores nothing, starts no proxy and mounts
 * nothing. */
#pragma once

#include "broker/core/session_registry.h"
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
    struct session_terms new_session;

    /* For a command in a session, these are that session and the entry that started it. The image,
     * the overlaid folders and the rules of the grants then stay zeroed, and the environment has
     * only the command's own variables. The rest is known only to the session's holder. */
    struct live_session session;
    struct entry session_start;
};

void admission_free(struct admission *admission);
/* Fills a zeroed admission. */
int admission_check(const struct broker *broker, const struct run_request *request,
                    struct admission *admission, struct error *err);
/* Chooses the image and the environment again, for a parent that pins another image than the one
 * that admission_check saw. `pin` is NULL if the parent pins none. */
int admission_change_pin(const struct broker *broker, const struct run_request *request,
                         json_t *pin, struct admission *admission, struct error *err);
/* Fails if any of `texts` or `code`, which are lists of strings, holds the value of a secret. */
int admission_check_no_secret(const struct egress_rules *egress_rules, const struct buffer *texts,
                              const struct buffer *code, struct error *err);
