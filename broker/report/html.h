/* Appends escaped text to an HTML page. Markup comes only from constant format strings, and every
 * argument is escaped. */
#pragma once

#include "base/buffer.h"

/* The format may use only %s, %d and %%. */
void html_add(struct buffer *page, const char *format, ...) PRINTF_LIKE(2, 3);
/* Adds a preformatted block, such as a program's output or a command. */
void html_add_block(struct buffer *page, const char *class, const struct buffer *text);
/* Adds a link to the card of the entry `id`. */
void html_add_link(struct buffer *page, const char *id);
