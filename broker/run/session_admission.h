/* Checks a request to run a command in a session, which is a container that is already running.
 * The command gets that container's limits, image and grants, and so may not ask for its own. */
#pragma once

#include "broker/run/admission.h"

/* Refuses a request that mixes a session's settings with a new container's. */
int session_admission_check_form(const struct run_request *request, struct error *err);
/* Finds the session, and fills in the admission from the entry that started it. The admission's
 * policy must be loaded. */
int session_admission_check(const struct broker *broker, const struct run_request *request,
                            struct admission *admission, struct error *err);
