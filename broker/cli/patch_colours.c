#include "broker/cli/patch_colours.h"

#include <string.h>
#include <unistd.h>

#include "base/env_var.h"
#include "base/text.h"

static bool wants_colours(void)
{
    return !env_var_get("NO_COLOR") && strcmp(env_var_get("TERM") ?: "", "dumb") != 0;
}

/* A carriage return is escaped too, or the rest of a line could be printed over its start. */
static void append_line(struct buffer *to, const char *line, const char *end)
{
    for (const char *tab; (tab = memchr(line, '\t', (size_t)(end - line))); line = tab + 1) {
        text_append_escaped(to, line, (size_t)(tab - line));
        buffer_printf(to, "\t");
    }
    text_append_escaped(to, line, (size_t)(end - line));
}

static int write_to_terminal(void *context, const void *data, size_t size, struct error *err)
{
    OWNED_BUFFER text = {0};
    bool has_colours = wants_colours();
    bool is_header = true;
    for (const char *line = data, *end = line + size, *next; line < end; line = next + 1) {
        next = memchr(line, '\n', (size_t)(end - line)) ?: end;
        is_header = *line == 'd' || (is_header && *line != '@');
        if (has_colours)
            buffer_printf(&text, "\033[%sm",
                          is_header      ? "1"
                          : *line == '@' ? "36"
                          : *line == '+' ? "32"
                          : *line == '-' ? "31"
                                         : "0");
        append_line(&text, line, next);
        buffer_printf(&text, "%s\n", has_colours ? "\033[0m" : "");
    }
    if (buffer_check(&text, err) < 0)
        return -1;
    return io_write(STDOUT_FILENO, text.data, text.size) < 0
               ? error_errno(err, errno, "cannot write")
               : 0;
}

struct sink patch_colours_sink(void)
{
    return (struct sink){write_to_terminal, NULL};
}
