/* What bubblewrap needs of a host, and the narrowest cure when it is not there. */
#pragma once

#include "base/buffer.h"

int diagnosis_check_kernel(struct error *err);
int diagnosis_find_bubblewrap(struct buffer *path, struct error *err);
/* Explains a container that did not start, from what was said on the way. Always fails. */
int diagnosis_explain(const char *said, struct error *err);
