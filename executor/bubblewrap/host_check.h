/* What bubblewrap needs of a host, and the narrowest cure when it is not there. */
#pragma once

#include "base/buffer.h"

int host_check_check_kernel(struct error *err);
int host_check_find_bubblewrap(struct buffer *path, struct error *err);
/* Explains a container that did not start, from what was said on the way. Always fails. */
int host_check_explain(const char *output, struct error *err);
