/* Makes files for data that is too large for memory, and is needed only for a while. */
#pragma once

#include "base/error.h"

/* Returns the descriptor of an empty, unlinked file in TMPDIR, /var/tmp or /tmp, or else -1. */
int temporary_file_open(struct error *err);
