#include "artifacts/git/wildcard.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>

#include "base/auto_cleanup.h"

/* If the text begins with a named class such as "[:alpha:]", this returns its length, and sets
 * `found` if the byte belongs to it. Otherwise it returns 0. */
static size_t match_named_class(const char *text, uint8_t byte, bool *found)
{
    static const struct {
        const char *name;
        int (*has)(int byte);
    } classes[] = {{"[:alnum:]", isalnum}, {"[:alpha:]", isalpha}, {"[:blank:]", isblank},
                   {"[:cntrl:]", iscntrl}, {"[:digit:]", isdigit}, {"[:graph:]", isgraph},
                   {"[:lower:]", islower}, {"[:print:]", isprint}, {"[:punct:]", ispunct},
                   {"[:space:]", isspace}, {"[:upper:]", isupper}, {"[:xdigit:]", isxdigit}};
    for (size_t i = 0; text[0] == '[' && text[1] == ':' && i < COUNT_OF(classes); i++) {
        if (strncmp(text, classes[i].name, strlen(classes[i].name)) == 0) {
            *found |= byte < 0x80 && classes[i].has(byte);
            return strlen(classes[i].name);
        }
    }
    return 0;
}

/* Moves past one byte of the pattern, which may be escaped. Returns 0 at the pattern's end. */
static uint8_t take_literal(const char **at)
{
    *at += **at == '\\';
    return **at ? (uint8_t)(*at)++[0] : 0;
}

/* `at` follows the opening bracket. Returns what follows the class if the byte matches, or NULL. */
static const char *match_class(const char *at, uint8_t byte)
{
    bool is_negated = *at == '!' || *at == '^';
    bool found = false;
    at += is_negated;
    do {
        size_t named = match_named_class(at, byte, &found);
        at += named;
        if (named > 0)
            continue;
        uint8_t low = take_literal(&at);
        uint8_t high = low;
        if (at[0] == '-' && at[1] != ']') {
            at++;
            high = take_literal(&at);
        }
        if (!low || !high)
            return NULL;
        found |= byte == low || (byte >= low && byte <= high);
    } while (*at != ']');
    return found != is_negated ? at + 1 : NULL;
}

/* Returns what follows the pattern's first item if the byte matches that item, or NULL. */
static const char *match_byte(const char *at, uint8_t byte)
{
    if (*at == '?' || *at == '[')
        return byte == '/' ? NULL : *at == '?' ? at + 1 : match_class(at + 1, byte);
    return take_literal(&at) == byte ? at : NULL;
}

struct position {
    const char *pattern;
    const char *path;
};

bool wildcard_matches(const char *pattern, const char *path)
{
    struct position at = {pattern, path};
    struct position after_star = {0};    /* the last "*" in the present name */
    struct position after_folders = {0}; /* the last "**" that stands for folders */
    while (*at.pattern || *at.path) {
        size_t stars = strspn(at.pattern, "*");
        bool begins_name = at.pattern == pattern || at.pattern[-1] == '/';
        const char *next =
            stars == 0 && *at.path ? match_byte(at.pattern, (uint8_t)*at.path) : NULL;
        if (stars > 1 && begins_name && !at.pattern[stars])
            return true;
        if (stars > 1 && begins_name && at.pattern[stars] == '/') {
            at.pattern += stars + 1;
            after_folders = at;
            after_star.path = NULL;
        } else if (stars > 0) {
            at.pattern += stars;
            after_star = at;
        } else if (next) {
            after_star.path = *at.path == '/' ? NULL : after_star.path;
            at = (struct position){next, at.path + 1};
        } else if (after_star.path && *after_star.path && *after_star.path != '/') {
            after_star.path++;
            at = after_star;
        } else if (after_folders.path && (next = strchr(after_folders.path, '/'))) {
            after_folders.path = next + 1;
            at = after_folders;
            after_star.path = NULL;
        } else {
            return false;
        }
    }
    return true;
}

bool wildcard_selects(const char *pattern, const char *path)
{
    const char *slash = strrchr(path, '/');
    if (strchr(pattern, '/'))
        return wildcard_matches(pattern + (pattern[0] == '/'), path);
    return wildcard_matches(pattern, slash ? slash + 1 : path);
}
