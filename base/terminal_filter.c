#include "base/terminal_filter.h"

#include <string.h>

#define ESCAPE '\033'
#define BELL '\a'

static bool is_one_of(char byte, const char *choices)
{
    return byte && strchr(choices, byte);
}

/* Each of these modes is undone by terminal_filter_finish, or does no harm if it stays. */
static bool are_safe_modes(const char *numbers)
{
    static const long safe[] = {1, 7, 12, 25, 47, 1000, 1002, 1003, 1004, 1006, 1047, 1049, 2004};
    char *end = (char *)numbers;
    do {
        long mode = strtol(end + (*end == ';'), &end, 10);
        size_t i = 0;
        while (i < COUNT_OF(safe) && safe[i] != mode)
            i++;
        if (i == COUNT_OF(safe))
            return false;
    } while (*end == ';');
    return *end != ':'; /* The modes after a colon have not been checked. */
}

/* `body` is a whole sequence without its escape. The reports that 'n' and 'c' ask for hold only
 * numbers of the terminal's own, and editors wait for them. */
static bool is_safe(const char *body)
{
    if (body[0] != '[')
        return strcmp(body, "(B") == 0 || strcmp(body, "(0") == 0 || is_one_of(body[0], "78=>DEMc");
    bool is_private = body[1] == '?';
    const char *numbers = body + 1 + is_private;
    const char *last = numbers + strspn(numbers, "0123456789;:");
    if (is_private)
        return is_one_of(*last, "hl") && are_safe_modes(numbers);
    if (is_one_of(*last, "hl"))
        return strncmp(numbers, "4", (size_t)(last - numbers) + !(last - numbers)) == 0;
    return is_one_of(*last, "@ABCDEFGHIJKLMPSTXZ`abcdefmnrsu") || strcmp(last, " q") == 0;
}

static void end_sequence(struct terminal_filter *filter, struct buffer *to)
{
    const char *body = filter->sequence;
    filter->state = is_one_of(body[0], "]PX^_k") ? TERMINAL_IN_STRING : TERMINAL_IN_TEXT;
    if (filter->size == sizeof filter->sequence || !is_safe(body))
        return;
    buffer_printf(to, "%c%s", ESCAPE, body);
    filter->changed_modes = true;
    if (strncmp(body, "[?", 2) == 0 && (strstr(body, "47") || strstr(body, "1049")))
        filter->on_other_screen = body[filter->size - 1] == 'h';
}

static void add_to_sequence(struct terminal_filter *filter, struct buffer *to, char byte)
{
    bool is_first = filter->size == 0;
    if (filter->size + 1 < sizeof filter->sequence) {
        filter->sequence[filter->size++] = byte;
        filter->sequence[filter->size] = '\0';
    } else {
        filter->size = sizeof filter->sequence;
    }
    bool is_control_sequence = filter->sequence[0] == '[';
    if (is_control_sequence ? !is_first && byte >= '@' : byte >= '0')
        end_sequence(filter, to);
}

static void add_control(struct terminal_filter *filter, struct buffer *to, char byte)
{
    text_filter_append(&filter->text, to, "", 0);
    if (filter->state == TERMINAL_IN_STRING && !is_one_of(byte, "\033\a\n"))
        return;
    bool ends_string = filter->state == TERMINAL_IN_STRING && byte == BELL;
    filter->state = byte == ESCAPE ? TERMINAL_IN_SEQUENCE : TERMINAL_IN_TEXT;
    filter->size = 0;
    if (!ends_string && is_one_of(byte, "\a\b\t\n\v\f\r"))
        buffer_append(to, &byte, 1);
}

void terminal_filter_append(struct terminal_filter *filter, struct buffer *to, const char *data,
                            size_t size)
{
    for (size_t at = 0, plain; at < size; at += plain ?: 1) {
        plain = 0;
        while (filter->state == TERMINAL_IN_TEXT && at + plain < size &&
               (uint8_t)data[at + plain] >= ' ')
            plain++;
        if (plain > 0)
            text_filter_append(&filter->text, to, data + at, plain);
        else if ((uint8_t)data[at] < ' ')
            add_control(filter, to, data[at]);
        else if (filter->state == TERMINAL_IN_SEQUENCE && (uint8_t)data[at] > '~')
            filter->state = TERMINAL_IN_TEXT;
        else if (filter->state == TERMINAL_IN_SEQUENCE)
            add_to_sequence(filter, to, data[at]);
    }
}

void terminal_filter_finish(struct terminal_filter *filter, struct buffer *to)
{
    text_filter_append(&filter->text, to, "", 0);
    if (filter->on_other_screen)
        buffer_printf(to, "\033[?1049l");
    /* This resets the scrolling region, insert mode, colours, character set, keypad, mouse and
     * paste modes, and shows the cursor in its usual shape. */
    if (filter->changed_modes)
        buffer_printf(to, "\0337\033[r\0338\033[4l\033[m\033(B\033>"
                          "\033[?1;1000;1002;1003;1004;1006;2004l\033[?7;25h\033[0 q");
}
