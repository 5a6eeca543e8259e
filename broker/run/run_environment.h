/* Works out the environment variables of a run that has passed the policy's checks. They depend on
 * the run's request, the access that it is allowed, its image and the files that it starts with.
 * This module also chooses which folders of the image are made writable because the image's
 * variables name them (see image_folders.h). */
#pragma once

#include "broker/run/admission.h"

/* Replaces the admission's environment. `entry` gives the state that the run starts from, and is
 * NULL while that state is not known yet. Only one call may have an entry. */
int run_environment_build(const struct broker *broker, const struct run_request *request,
                          const struct entry *entry, struct admission *admission,
                          struct error *err);
/* Appends the `plain` variables and then the secrets' to `to`. Fails if they share a name. A cell
 * also gets a variable that lists the secrets' names. */
int run_environment_add_secrets(const struct grants *grants, const struct buffer *plain,
                                bool is_cell, struct buffer *to, struct error *err);
