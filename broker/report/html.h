/* The only way that text gets into the page. Markup comes from the format, which is a constant, and
 * every argument is escaped. */
#pragma once

#include "base/buffer.h"

/* Knows %s, %d and %%, and nothing else. */
void html_add(struct buffer *page, const char *format, ...) PRINTF_LIKE(2, 3);
/* A block of a program's output, or of a command, with its lines kept. */
void html_add_block(struct buffer *page, const char *class, const struct buffer *text);
/* A link to that entry's part of the page. */
void html_add_link(struct buffer *page, const char *id);
