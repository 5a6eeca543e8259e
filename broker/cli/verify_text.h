/* Prints the result of `verify` as text. Nothing is printed until every check has passed, so that
 * no line of a failed verification can be read as a pass. */
#pragma once

#include "broker/verify/verify_json.h"

void verify_text_print(const struct findings *findings);
