/* Recognises the body of a request that git sends to fetch over HTTP, in versions 0 to 2 of its
 * protocol. The manual pages gitprotocol-pack(5) and gitprotocol-v2(5) define the lines. */
#pragma once

#include "base/buffer.h"

/* Returns whether the body is one whole request, each of whose lines belongs where it stands. */
bool git_request_is_valid(const struct buffer *body);
