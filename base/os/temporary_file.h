/* Makes files for data that is too large for memory, and is needed only for a while. */
#pragma once

#include "base/error.h"

/* Returns an empty file with no name, in TMPDIR or else on a disk, or -1. */
int temporary_open(struct error *err);
