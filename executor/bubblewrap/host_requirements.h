/* Checks that this host can run bubblewrap, the program that makes the containers: it checks the
 * kernel's version, and finds the bwrap program. When a container does not start, it turns bwrap's
 * output into an error that suggests the narrowest fix. */
#pragma once

#include "base/buffer.h"

int host_requirements_kernel(struct error *err);
int host_requirements_find_bubblewrap(struct buffer *path, struct error *err);
/* Explains why a container did not start, given what bwrap and the init wrote on stderr. Always
 * returns -1. */
int host_requirements_explain(const char *output, struct error *err);
