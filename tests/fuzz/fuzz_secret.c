/* Fuzzes the replacement of placeholders. The input is a secret's value, a NUL and a text. In the
 * text, the byte 1 stands for the secret's placeholder, and the byte 2 for that of another secret.
 * The text is tried as a header, as a login and as a URL. */
#include <ctype.h>
#include <stdio.h>

#include "base/base64.h"
#include "base/secret_mask.h"
#include "net/egress/placeholder.h"
#include "net/egress/secret_insertion.h"
#include "tests/fuzz/fuzz.h"

int __wrap_getentropy(void *to, size_t size);

/* Longer inputs are much slower, and reach nothing new. */
enum {
    MAX_VALUE_BYTES = 100,
    MAX_TEXT_BYTES = 200,
};

static struct placeholder own;
static struct placeholder foreign;
static struct host_secret secret = {.name = "TOKEN", .host = {.name = "a.example", .port = 443}};
static const struct egress_rules rules = {
    .host_secrets = {.data = (char *)&secret, .size = sizeof secret}};

/* Every process makes the same placeholders, so that a saved input fails again. */
int __wrap_getentropy(void *to, size_t size)
{
    memset(to, 0x5a, size);
    return 0;
}

void fuzz_prepare(void)
{
    CHECK_OK(placeholder_make(secret.name, &own, &problem));
    CHECK_OK(placeholder_make("OTHER", &foreign, &problem));
    CHECK(placeholder_begins(own.text, secret.name) && !placeholder_begins(own.text, "TOKE"));
    for (size_t i = 0; i < PLACEHOLDER_BYTES; i++) {
        struct placeholder changed = own;
        changed.text[i] ^= 1;
        CHECK(!placeholder_begins(changed.text, secret.name));
    }
    SEED("sk-0123456789abcdef\0Bearer \1");
    SEED("a/b+c \"d\\~*\xc3\xa9\0/\1?a=\1&b=\2\1outseal_\1");
    SEED("outseal_\0me:\1");
    SEED("abcd\0basic  YTpi");
    /* This value makes the URL too long. */
    OWNED_BUFFER longest = {0};
    buffer_printf(&longest, "%*s%c/?", MAX_VALUE_BYTES, "a", '\0');
    for (size_t i = 0; i < URL_TARGET_BYTES / (3 * MAX_VALUE_BYTES) + 1; i++)
        buffer_printf(&longest, "\1");
    fuzz_seed(longest.data, longest.size);
}

/* The fuzzer may learn a placeholder from comparisons, and then write it out. */
static bool spells_placeholder(const char *text)
{
    for (; *text; text++)
        if (placeholder_begins(text, secret.name))
            return true;
    return false;
}

/* Appends the text with `replacement` in place of each byte 1. */
static void expand(const char *text, const char *replacement, struct buffer *to)
{
    for (; *text; text++)
        if (*text == 1 || *text == 2)
            buffer_printf(to, "%s", *text == 1 ? replacement : foreign.text);
        else
            buffer_append(to, text, 1);
}

/* If a server repeats what it was sent, masking must hide `form`. */
static void check_masked(const struct secret_insertion *insertion, const char *sent,
                         const char *form)
{
    OWNED_BUFFER masked = {0};
    mask_append(&insertion->masked, &masked, sent);
    CHECK(!masked.failed && strstr(buffer_text(&masked), MASK_MARK));
    CHECK(strchr(form, '*') || !strstr(buffer_text(&masked), form));
}

static void check_header(const char *given, const char *expected, const char *form)
{
    OWNED_SECRET_INSERTION insertion = {.egress_rules = &rules, .host = &secret.host};
    OWNED_BUFFER sent = {0};
    secret_insertion_list_forms(&insertion);
    secret_insertion_append_header(&insertion, given, &sent);
    CHECK_TEXT(buffer_text(&sent), expected);
    CHECK(insertion.inserted == (form != NULL));
    if (form)
        check_masked(&insertion, expected, form);

    static const struct host others[] = {{.name = "a.example", .port = 444},
                                         {.name = "b.a.example", .port = 443}};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        OWNED_SECRET_INSERTION elsewhere = {.egress_rules = &rules, .host = &others[i]};
        buffer_truncate(&sent, 0);
        secret_insertion_append_header(&elsewhere, given, &sent);
        CHECK(!elsewhere.inserted && strcmp(buffer_text(&sent), given) == 0);
    }
}

static void check_login(const struct buffer *given, const struct buffer *expected)
{
    OWNED_BUFFER header = {0};
    OWNED_BUFFER sent = {0};
    buffer_printf(&header, "Basic ");
    buffer_printf(&sent, "Basic ");
    base64_append(&header, given->data, given->size);
    base64_append(&sent, expected->data, expected->size);
    const char *digits = strchr(sent.data, ' ') + 1;
    check_header(header.data, sent.data, digits);
    buffer_truncate(&header, strcspn(header.data, "="));
    check_header(header.data, sent.data, digits);
}

static void check_query(const char *given)
{
    static struct url before;
    static struct url after;
    if (url_set_target(&before, given, &problem) < 0)
        return;
    after = before;
    OWNED_SECRET_INSERTION insertion = {.egress_rules = &rules, .host = &secret.host};
    secret_insertion_list_forms(&insertion);
    if (secret_insertion_change_query(&insertion, &after, &problem) < 0)
        return;
    size_t path_size = url_path_size(&before);
    CHECK(url_path_size(&after) == path_size && !memcmp(before.target, after.target, path_size));
    CHECK(insertion.inserted == (strstr(before.target + path_size, own.text) != NULL));
    /* The value adds no character that divides or ends a query. */
    OWNED_BUFFER encoded = {0};
    for (const uint8_t *at = (const uint8_t *)secret.value; *at; at++)
        buffer_printf(&encoded, isalnum(*at) || strchr("-._~", *at) ? "%c" : "%%%02X", *at);
    OWNED_BUFFER expected = {0};
    const char *rest = before.target + path_size;
    for (const char *at; (at = strstr(rest, own.text)); rest = at + PLACEHOLDER_BYTES)
        buffer_printf(&expected, "%.*s%s", (int)(at - rest), rest, encoded.data);
    buffer_printf(&expected, "%s", rest);
    CHECK_TEXT(after.target + path_size, buffer_text(&expected));
    if (insertion.inserted)
        check_masked(&insertion, after.target, buffer_text(&encoded));
}

void fuzz_one(struct cursor input)
{
    OWNED_MEMORY char *value = fuzz_take_text(&input);
    OWNED_MEMORY char *text = fuzz_take_text(&input);
    if (strlen(value) < MASK_MIN_BYTES || strlen(value) > MAX_VALUE_BYTES || strchr(value, '\n') ||
        strlen(text) > MAX_TEXT_BYTES || spells_placeholder(text))
        return;
    snprintf(secret.value, sizeof secret.value, "%s", value);
    OWNED_BUFFER given = {0};
    OWNED_BUFFER expected = {0};
    /* The space keeps the text from being a login. */
    buffer_printf(&given, " ");
    buffer_printf(&expected, " ");
    expand(text, own.text, &given);
    expand(text, secret.value, &expected);
    bool has_placeholder = strchr(text, 1);
    check_header(given.data, expected.data, has_placeholder ? secret.value : NULL);
    if (has_placeholder)
        check_login(&given, &expected);
    check_query(given.data + 1);

    /* Whatever the text is, it must be safe to read as a login. */
    OWNED_SECRET_INSERTION insertion = {.egress_rules = &rules, .host = &secret.host};
    secret_insertion_append_header(&insertion, text, &given);
}
