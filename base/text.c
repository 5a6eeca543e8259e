#include "base/text.h"

#include <string.h>

enum {
    NOT_UTF8 = 0,
    CUT_SHORT = -1,
};

/* Returns the length of the character at `data`, or NOT_UTF8 or CUT_SHORT. */
static int decode(const char *data, size_t size, uint32_t *point)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    uint8_t first = (uint8_t)data[0];
    *point = first;
    if (first < 0x80)
        return 1;
    if (first < 0xc2 || first > 0xf4)
        return NOT_UTF8;
    int length = first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
    *point &= 0x7fU >> length;
    for (int i = 1; i < length; i++) {
        if ((size_t)i == size)
            return CUT_SHORT;
        if ((data[i] & 0xc0) != 0x80)
            return NOT_UTF8;
        *point = *point << 6 | (data[i] & 0x3f);
    }
    bool surrogate = *point >= 0xd800 && *point <= 0xdfff;
    return *point < least[length] || *point > 0x10ffff || surrogate ? NOT_UTF8 : length;
}

bool text_is_utf8(const char *data, size_t size)
{
    for (size_t at = 0; at < size;) {
        uint32_t point;
        int length = decode(data + at, size - at, &point);
        if (length <= 0)
            return false;
        at += (size_t)length;
    }
    return true;
}

size_t text_complete_size(const char *data, size_t size)
{
    uint32_t point;
    for (size_t tail = 1; tail < 4 && tail <= size; tail++)
        if (decode(data + size - tail, tail, &point) == CUT_SHORT)
            return size - tail;
    return size;
}

void text_append_lossy(struct buffer *to, const char *data, size_t size)
{
    for (size_t at = 0; at < size;) {
        uint32_t point;
        int length = decode(data + at, size - at, &point);
        if (length > 0)
            buffer_append(to, data + at, (size_t)length);
        else
            buffer_append(to, "\xef\xbf\xbd", 3);
        at += length > 0 ? (size_t)length : 1;
    }
}

static bool is_control(uint32_t point)
{
    return point < 0x20 || (point >= 0x7f && point <= 0x9f) ||
           (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
}

/* Returns the number of bytes consumed. With `more`, an incomplete last character is not
 * consumed. */
static size_t escape(struct buffer *to, const char *data, size_t size, bool layout, bool more)
{
    size_t at = 0;
    while (at < size) {
        uint32_t point;
        int length = decode(data + at, size - at, &point);
        if (length == CUT_SHORT && more)
            break;
        bool spacing = point == '\n' || point == '\r' || point == '\t';
        if (length > 0 && (!is_control(point) || (layout && spacing))) {
            buffer_append(to, data + at, (size_t)length);
            at += (size_t)length;
        } else {
            buffer_printf(to, "\\x%02x", (uint8_t)data[at++]);
        }
    }
    return at;
}

void text_append_escaped(struct buffer *to, const char *data, size_t size)
{
    escape(to, data, size, false, false);
}

void text_append_shell_word(struct buffer *to, const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                "0123456789_-+=/.,:@%";
    if (*word && word[strspn(word, plain)] == '\0') {
        buffer_printf(to, "%s", word);
        return;
    }
    buffer_printf(to, "'");
    for (; *word; word++) {
        if (*word == '\'')
            buffer_printf(to, "'\\''");
        else
            buffer_append(to, word, 1);
    }
    buffer_printf(to, "'");
}

bool text_has_extension(const char *name, const char *const endings[], size_t count)
{
    const char *ending = strrchr(name, '.');
    for (size_t i = 0; ending && i < count; i++)
        if (strcasecmp(ending, endings[i]) == 0)
            return true;
    return false;
}

void text_append_html(struct buffer *to, const char *data, size_t size, bool layout)
{
    OWNED_BUFFER plain = {0};
    escape(&plain, data, size, layout, false);
    to->failed |= plain.failed;
    for (const char *at = buffer_text(&plain); *at;) {
        size_t harmless = strcspn(at, "<>&\"'");
        buffer_append(to, at, harmless);
        at += harmless;
        if (*at)
            buffer_printf(to, "&#%d;", *at++);
    }
}

void text_filter_append(struct text_filter *filter, struct buffer *to, const char *data,
                        size_t size)
{
    OWNED_BUFFER joined = {0};
    buffer_append(&joined, filter->held, filter->count);
    buffer_append(&joined, data, size);
    if (joined.failed) {
        to->failed = true;
        return;
    }
    size_t taken = escape(to, joined.data, joined.size, true, size > 0);
    filter->count = joined.size - taken;
    memcpy(filter->held, joined.data + taken, filter->count);
}

int text_require_utf8(struct buffer *text, struct error *err)
{
    static const char mark[] = "\xef\xbb\xbf";
    if (strncmp(buffer_text(text), mark, strlen(mark)) == 0) {
        memmove(text->data, text->data + strlen(mark), text->size - strlen(mark));
        buffer_truncate(text, text->size - strlen(mark));
    }
    /* ASCII that was saved as UTF-16 is valid UTF-8, with a NUL beside each character. */
    if (strlen(buffer_text(text)) != text->size || !text_is_utf8(text->data, text->size))
        return error_set(err, ERROR_INVALID, "it is not UTF-8 text; save it as UTF-8");
    return 0;
}

static bool is_space(char byte)
{
    return byte == ' ' || byte == '\t';
}

/* This works in place, so that it leaves no copy of a secret in memory. */
int text_trim_lines(struct buffer *text, struct error *err)
{
    buffer_append(text, "\n", 1);
    size_t kept = 0;
    for (size_t i = 0; i < text->size; i++) {
        char byte = text->data[i];
        bool line_end = byte == '\n' || byte == '\r';
        bool line_start = kept == 0 || text->data[kept - 1] == '\n';
        if ((byte == '\r' && text->data[i + 1] == '\n') || (line_start && is_space(byte)) ||
            (line_end && kept == 0))
            continue;
        while (line_end && is_space(text->data[kept - 1]))
            kept--;
        text->data[kept++] = (char)(line_end ? '\n' : byte);
    }
    while (kept > 1 && text->data[kept - 2] == '\n')
        kept--;
    buffer_truncate(text, kept);
    return buffer_check(text, err);
}
