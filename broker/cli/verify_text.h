/* What `verify` prints. Nothing is printed until all has passed, so that no line of a failed check
 * reads as a pass. */
#pragma once

#include "broker/verify/verify_json.h"

void findings_print(const struct findings *findings);
