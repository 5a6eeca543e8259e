/* What kind of thing a file is. */
#pragma once

#include "base/buffer.h"

/* Pictures of the kinds that can hold no script. The type is told by content, and may be NULL. */
bool media_is_named_as_image(const char *name);
const char *media_image_type(const struct buffer *image);
const char *media_guess_type(const char *name); /* or NULL */
