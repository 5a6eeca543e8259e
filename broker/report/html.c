#include "broker/report/html.h"

#include <stdarg.h>
#include <string.h>

#include "base/text.h"

void html_add(struct buffer *page, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    for (const char *mark; (mark = strchr(format, '%')); format = mark + 2) {
        buffer_append(page, format, (size_t)(mark - format));
        if (mark[1] == 's') {
            const char *text = va_arg(args, const char *);
            text_append_html(page, text, strlen(text), false);
        } else if (mark[1] == 'd') {
            buffer_printf(page, "%d", va_arg(args, int));
        } else {
            page->failed |= mark[1] != '%';
            buffer_append(page, "%", 1);
        }
    }
    buffer_append(page, format, strlen(format));
    va_end(args);
}

void html_add_block(struct buffer *page, const char *class, const struct buffer *text)
{
    /* A browser drops a newline that directly follows <pre>, so an extra one is written there. */
    html_add(page, "<pre class=\"%s\">\n", class);
    text_append_html(page, buffer_text(text), text->size, true);
    html_add(page, "</pre>");
    page->failed |= text->failed;
}

void html_add_link(struct buffer *page, const char *id)
{
    html_add(page, "<a class=\"id\" href=\"#%s\">%s</a>", id, id);
}
