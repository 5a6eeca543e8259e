#include "net/registry/challenge.h"

#include <string.h>

void challenge_free(struct challenge *challenge)
{
    buffer_free(&challenge->realm);
    buffer_free(&challenge->service);
    buffer_free(&challenge->scope);
}

static bool is_word(const char *at, size_t size, const char *word)
{
    return size == strlen(word) && strncasecmp(at, word, size) == 0;
}

/* Reads a token or a quoted string into `to`, and returns the text that follows it. */
static const char *read_value(const char *at, struct buffer *to)
{
    buffer_truncate(to, 0);
    if (*at != '"') {
        buffer_append(to, at, strcspn(at, ", \t"));
        return at + strcspn(at, ", \t");
    }
    for (at++; *at && *at != '"'; at++) {
        at += at[0] == '\\' && at[1];
        buffer_append(to, at, 1);
    }
    return at + (*at == '"');
}

void challenge_read(struct challenge *challenge, const char *value)
{
    OWNED_BUFFER unwanted = {0};
    bool bearer = false;
    for (const char *at = value; *(at += strspn(at, ", \t"));) {
        const char *word = at;
        size_t size = strcspn(word, "=, \t");
        at += size + strspn(word + size, " \t");
        if (*at == '=') {
            struct buffer *to = bearer && is_word(word, size, "realm")     ? &challenge->realm
                                : bearer && is_word(word, size, "service") ? &challenge->service
                                : bearer && is_word(word, size, "scope")   ? &challenge->scope
                                                                           : &unwanted;
            at = read_value(at + 1 + strspn(at + 1, " \t"), to);
        } else {
            bearer = is_word(word, size, "Bearer");
            challenge->bearer |= bearer;
            challenge->basic |= is_word(word, size, "Basic");
        }
    }
}
