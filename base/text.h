/* Bytes that anyone may have chosen, made safe for each kind of output. */
#pragma once

#include "base/buffer.h"

bool text_is_utf8(const char *data, size_t size);
/* The size without a last character that is cut short, which the next bytes may finish. */
size_t text_whole_size(const char *data, size_t size);
/* Appends valid UTF-8, with U+FFFD for each byte that is not. */
void text_append_lossy(struct buffer *to, const char *data, size_t size);

/* Appends a name or message as one line for a terminal. Control characters, marks that reorder
 * text and bytes that are not UTF-8 become \xNN. */
void text_append_escaped(struct buffer *to, const char *data, size_t size);
/* Appends one word of a command, quoted where a shell would need it. */
void text_append_word(struct buffer *to, const char *word);

/* Whether the name ends in one of these, in any letter case. Each begins with its only dot. */
bool text_has_ending(const char *name, const char *const endings[], size_t count);

/* Appends text for a web page, safe in an element and in a quoted attribute. What a terminal would
 * not be shown is escaped here too, but for tabs and line ends if `layout` is set. */
void text_append_html(struct buffer *to, const char *data, size_t size, bool layout);

/* The terminal's filter for a program's output: tabs and line ends pass, and a character may be
 * split between calls. A call with no data ends the stream. */
struct text_filter {
    char held[4];
    size_t count;
};

void text_filter_append(struct text_filter *filter, struct buffer *to, const char *data,
                        size_t size);

/* Removes a byte order mark from the content of a text file, and fails unless the rest is UTF-8.
 * The caller adds the file's name to the error. */
int text_decode_saved(struct buffer *text, struct error *err);
/* Undoes what a mail, an editor or a YAML file does to lines: each loses the spaces around it and
 * ends in one line feed, and blank ones at the start and the end go. */
int text_tidy_lines(struct buffer *text, struct error *err);
