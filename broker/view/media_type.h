/* Works out a file's media type from its name or its first bytes. */
#pragma once

#include "base/buffer.h"

/* Tells whether the name ends like that of a PNG, JPEG, GIF or WebP picture. These formats cannot
 * hold a script. */
bool media_is_named_as_image(const char *name);
/* Returns the media type of a picture in one of those formats, judged by its content, or NULL. */
const char *media_image_type(const struct buffer *image);
/* Returns the larger of such a picture's width and height in pixels, by its header. Returns 0 if
 * the header is malformed. */
uint64_t media_image_longest_side(const struct buffer *image);
/* Returns the media type that the name's ending suggests, or NULL. */
const char *media_guess_type(const char *name);
