/* Checks and repairs UTF-8, and escapes untrusted bytes so that they are safe in a terminal, a
 * shell command or HTML. It also tidies text files that an editor or a mail program has changed. */
#pragma once

#include "base/buffer.h"

bool text_is_utf8(const char *data, size_t size);
/* Returns `size`, less the bytes of an incomplete UTF-8 character at the end. */
size_t text_complete_size(const char *data, size_t size);
/* Appends valid UTF-8, with U+FFFD for each byte that is not. */
void text_append_lossy(struct buffer *to, const char *data, size_t size);

/* Appends a name or message as one line for a terminal. Control characters, marks that reorder
 * text and bytes that are not UTF-8 become \xNN. */
void text_append_escaped(struct buffer *to, const char *data, size_t size);
/* Appends one word of a command, quoted where a shell would need it. */
void text_append_shell_word(struct buffer *to, const char *word);

/* Returns whether the name has one of these extensions, in any letter case. Each extension starts
 * with a dot and contains no other. */
bool text_has_extension(const char *name, const char *const endings[], size_t count);

/* Appends text that is safe in an HTML element and in a quoted attribute. It also escapes what
 * text_append_escaped does, but keeps tabs and line ends if `layout` is set. */
void text_append_html(struct buffer *to, const char *data, size_t size, bool layout);

/* Escapes a program's output for a terminal. Tabs and line ends are kept, and a character may be
 * split between calls. A call with no data ends the stream. */
struct text_filter {
    char held[4];
    size_t count;
};

void text_filter_append(struct text_filter *filter, struct buffer *to, const char *data,
                        size_t size);

/* Removes a byte order mark from the content of a text file, and fails unless the rest is UTF-8.
 * The caller adds the file's name to the error. */
int text_require_utf8(struct buffer *text, struct error *err);
/* Removes the white space that mail, editors and YAML add. Each line is trimmed and ends in one
 * line feed, and blank lines at the start and the end are removed. */
int text_trim_lines(struct buffer *text, struct error *err);
