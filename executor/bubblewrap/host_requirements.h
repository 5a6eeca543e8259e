/* Checks that this host can run bubblewrap, and suggests the narrowest fix when it cannot. */
#pragma once

#include "base/buffer.h"

int host_requirements_kernel(struct error *err);
int host_requirements_find_bubblewrap(struct buffer *path, struct error *err);
/* Explains why a container did not start, given what bwrap and the init wrote on stderr. Always
 * returns -1. */
int host_requirements_explain(const char *output, struct error *err);
