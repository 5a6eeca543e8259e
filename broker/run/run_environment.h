/* Works out the variables of an admitted run, from its request, grants, image and first state. It
 * also chooses the folders that the image's variables make writable. */
#pragma once

#include "broker/run/admission.h"

/* Replaces the admission's environment. `entry` gives the state that the run starts from, and is
 * NULL while that state is not known yet. Only one call may have an entry. */
int run_environment_build(const struct broker *broker, const struct run_request *request,
                          const struct entry *entry, struct admission *admission,
                          struct error *err);
