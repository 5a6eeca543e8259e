#include "broker/cli/patch_colours.h"

#include <string.h>
#include <unistd.h>

#include "base/env_var.h"
#include "base/text.h"

bool patch_colours_are_wanted(void)
{
    return isatty(STDOUT_FILENO) && !env_var_get("NO_COLOR") &&
           strcmp(env_var_get("TERM") ?: "", "dumb") != 0;
}

static int write_coloured(void *context, const void *data, size_t size, struct error *err)
{
    OWNED_BUFFER text = {0};
    bool is_header = true;
    for (const char *line = data, *end = line + size, *next; line < end; line = next + 1) {
        struct text_filter filter = {0};
        next = memchr(line, '\n', (size_t)(end - line)) ?: end;
        is_header = *line == 'd' || (is_header && *line != '@');
        buffer_printf(&text, "\033[%sm",
                      is_header      ? "1"
                      : *line == '@' ? "36"
                      : *line == '+' ? "32"
                      : *line == '-' ? "31"
                                     : "0");
        text_filter_append(&filter, &text, line, (size_t)(next - line));
        text_filter_append(&filter, &text, NULL, 0);
        buffer_printf(&text, "\033[0m\n");
    }
    if (buffer_check(&text, err) < 0)
        return -1;
    return io_write(STDOUT_FILENO, text.data, text.size) < 0
               ? error_errno(err, errno, "cannot write")
               : 0;
}

struct sink patch_colours_sink(void)
{
    return (struct sink){write_coloured, NULL};
}
