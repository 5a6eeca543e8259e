/* Makes the output of an untrusted full-screen or interactive program safe for the user's terminal.
 *
 * Colours, cursor movement and screen modes pass. Every other escape sequence is dropped, such as
 * those that set the title, write to the clipboard, print, or make the terminal type text that the
 * program chose. */
#pragma once

#include "base/text.h"

/* Start with this struct zeroed. */
struct terminal_filter {
    enum {
        TERMINAL_IN_TEXT,
        TERMINAL_IN_SEQUENCE,
        TERMINAL_IN_STRING, /* inside a sequence that carries text, which is dropped to its end */
    } state;
    char sequence[64];
    size_t size;
    struct text_filter text;
    bool changed_modes;
    bool on_other_screen;
};

/* A sequence or a character may be split between calls. */
void terminal_filter_append(struct terminal_filter *filter, struct buffer *to, const char *data,
                            size_t size);
/* Ends the stream, and undoes the modes that a program may have left set. */
void terminal_filter_finish(struct terminal_filter *filter, struct buffer *to);
