#include "net/egress/git_request.h"

#include <ctype.h>
#include <string.h>

#define HEX_DIGITS "0123456789abcdef"

/* A request is a series of packets, each of which begins with its length in hex. */
enum {
    FLUSH_LENGTH = 0,
    DELIMITER_LENGTH = 1,
    LENGTH_DIGITS = 4,
    MAX_LINE_BYTES = 1024,
};

/* A place is a point in a request, which decides what may come next. Versions 0 and 1 have wants, a
 * flush, and then haves. Version 2 has a command among capabilities, a delimiter, the command's
 * arguments and a flush. */
enum place {
    NOWHERE = 0,
    START = 1 << 0,
    WANTS = 1 << 1,
    HAVES = 1 << 2,
    CAPABILITIES = 1 << 3,
    FETCH = 1 << 4,
    LS_REFS = 1 << 5,
    OBJECT_INFO = 1 << 6,
    BUNDLE_URI = 1 << 7,
    END = 1 << 8,
};

enum argument {
    NO_ARGUMENT,
    OBJECT,
    OBJECT_AND_CAPABILITIES,
    NUMBER,
    WORD,
};

/* A server option is not among these lines, since it is free text for the server's hooks. */
static const struct line_rule {
    const char *start;
    enum argument argument;
    unsigned places;
    enum place next;    /* If this is NOWHERE, the place stays the same. */
    enum place command; /* If the line names a command, this is the place of its arguments. */
} line_rules[] = {
    {"want ", OBJECT_AND_CAPABILITIES, START, .next = WANTS},
    {"want ", OBJECT, .places = WANTS | FETCH},
    {"have ", OBJECT, .places = WANTS | HAVES | FETCH},
    {"done", NO_ARGUMENT, WANTS | HAVES, .next = END},
    {"done", .places = FETCH},
    {"shallow ", OBJECT, .places = WANTS | FETCH},
    {"deepen ", NUMBER, .places = WANTS | FETCH},
    {"deepen-since ", NUMBER, .places = WANTS | FETCH},
    {"deepen-not ", WORD, .places = WANTS | FETCH},
    {"deepen-relative", .places = WANTS | FETCH},
    {"filter ", WORD, .places = WANTS | FETCH},

    {"command=fetch", NO_ARGUMENT, START | CAPABILITIES, CAPABILITIES, FETCH},
    {"command=ls-refs", NO_ARGUMENT, START | CAPABILITIES, CAPABILITIES, LS_REFS},
    {"command=object-info", NO_ARGUMENT, START | CAPABILITIES, CAPABILITIES, OBJECT_INFO},
    {"command=bundle-uri", NO_ARGUMENT, START | CAPABILITIES, CAPABILITIES, BUNDLE_URI},
    {"agent=", WORD, START | CAPABILITIES, .next = CAPABILITIES},
    {"object-format=", WORD, START | CAPABILITIES, .next = CAPABILITIES},
    {"session-id=", WORD, START | CAPABILITIES, .next = CAPABILITIES},
    {"promisor-remote=", WORD, START | CAPABILITIES, .next = CAPABILITIES},

    {"want-ref ", WORD, .places = FETCH},
    {"packfile-uris ", WORD, .places = FETCH},
    {"include-tag", .places = FETCH},
    {"no-progress", .places = FETCH},
    {"ofs-delta", .places = FETCH},
    {"sideband-all", .places = FETCH},
    {"thin-pack", .places = FETCH},
    {"wait-for-done", .places = FETCH},
    {"ref-prefix ", WORD, .places = LS_REFS},
    {"peel", .places = LS_REFS},
    {"symrefs", .places = LS_REFS},
    {"unborn", .places = LS_REFS},
    {"oid ", OBJECT, .places = OBJECT_INFO},
    {"size", .places = OBJECT_INFO},
};

struct reader {
    enum place place;
    enum place command;
};

static bool is_argument(enum argument kind, const char *text)
{
    size_t digits = strspn(text, kind == NUMBER ? "0123456789" : HEX_DIGITS);
    if (kind == NO_ARGUMENT)
        return !text[0];
    if (kind == WORD)
        return !strchr(text, ' ');
    if (kind == NUMBER)
        return digits > 0 && digits <= 20 && !text[digits];
    return (digits == 40 || digits == 64) &&
           (!text[digits] || (kind == OBJECT_AND_CAPABILITIES && text[digits] == ' '));
}

static const struct line_rule *find_rule(enum place place, const char *data, size_t size)
{
    char line[MAX_LINE_BYTES + 1];
    size -= data[size - 1] == '\n';
    if (size > MAX_LINE_BYTES)
        return NULL;
    for (size_t i = 0; i < size; i++) {
        if (iscntrl((uint8_t)data[i]))
            return NULL;
        line[i] = data[i];
    }
    line[size] = '\0';
    for (size_t i = 0; i < COUNT_OF(line_rules); i++) {
        const struct line_rule *rule = &line_rules[i];
        size_t start = strlen(rule->start);
        if (rule->places & place && strncmp(line, rule->start, start) == 0 &&
            is_argument(rule->argument, line + start))
            return rule;
    }
    return NULL;
}

static enum place after_line(struct reader *reader, const char *data, size_t size)
{
    const struct line_rule *rule = data ? find_rule(reader->place, data, size) : NULL;
    if (!rule || (rule->command && reader->command))
        return NOWHERE;
    reader->command = reader->command ?: rule->command;
    return rule->next ?: reader->place;
}

/* Before a large request, git sends a flush by itself to learn whether it must log in. */
static enum place after_flush(const struct reader *reader)
{
    if (reader->place & (WANTS | HAVES))
        return HAVES;
    return reader->place == CAPABILITIES && !reader->command ? NOWHERE : END;
}

bool git_request_is_valid(const struct buffer *body)
{
    struct cursor rest = {.at = buffer_text(body), .left = body->size};
    struct reader reader = {.place = START};
    size_t length;
    do {
        char digits[LENGTH_DIGITS + 1] = "";
        cursor_copy(&rest, digits, LENGTH_DIGITS);
        if (strspn(digits, HEX_DIGITS) != LENGTH_DIGITS)
            return false;
        length = strtoul(digits, NULL, 16);
        if (length == FLUSH_LENGTH)
            reader.place = after_flush(&reader);
        else if (length == DELIMITER_LENGTH && reader.place == CAPABILITIES)
            reader.place = reader.command;
        else if (length > LENGTH_DIGITS)
            reader.place = after_line(&reader, cursor_take(&rest, length - LENGTH_DIGITS),
                                      length - LENGTH_DIGITS);
        else
            return false;
    } while (reader.place && rest.left > 0);
    return reader.place == END || (reader.place == HAVES && length == FLUSH_LENGTH);
}
