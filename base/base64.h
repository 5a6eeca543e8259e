/* Encodes and decodes standard base64 with padding. The decoder accepts only the spelling that the
 * encoder writes, so that signed bytes have exactly one text form. */
#pragma once

#include "base/buffer.h"

void base64_append(struct buffer *to, const void *data, size_t size);
/* Appends the decoded bytes, or returns false if the text is not base64. */
bool base64_decode(const char *text, struct buffer *to);
/* Returns false unless the text decodes to exactly `size` bytes. */
bool base64_decode_exactly(const char *base64, void *to, size_t size);
