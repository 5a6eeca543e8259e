#include "net/egress/secret_insertion.h"

#include <ctype.h>
#include <string.h>

#include "base/base64.h"
#include "net/egress/placeholder.h"

#define BASIC_SCHEME "Basic "

enum {
    /* A shorter piece of base64 would be found by chance in a large download. */
    MIN_BASE64_DIGITS = 10,
    /* The code can put the start of an escape, such as % or \u, before a placeholder. A server that
     * undoes the escape changes up to this many bytes of the value, and repeats the rest. */
    ESCAPED_BYTES = 4,
    MIN_TAIL_BYTES = 10,
};

void secret_insertion_free(struct secret_insertion *insertion)
{
    buffer_free(&insertion->masked);
}

/* Encoders differ in their hex digits, in the punctuation that they keep, and in their space. */
struct percent_style {
    const char *digits;
    const char *kept;
    bool plus_for_space;
};

static const struct percent_style percent_styles[] = {
    {"0123456789ABCDEF", "-._~", false}, /* The proxy itself writes this style. */
    {"0123456789abcdef", "-._~", false},  {"0123456789ABCDEF", "-._~", true},
    {"0123456789ABCDEF", "-._~/", false}, {"0123456789ABCDEF", "-._~!'()*", false},
    {"0123456789ABCDEF", "-._*", true},
};

static void append_percent(const struct percent_style *style, const char *value, struct buffer *to)
{
    for (const uint8_t *at = (const uint8_t *)value; *at; at++) {
        char escape[] = {'%', style->digits[*at >> 4], style->digits[*at & 15]};
        if (isalnum(*at) || strchr(style->kept, *at))
            buffer_append(to, at, 1);
        else if (*at == ' ' && style->plus_for_space)
            buffer_append(to, "+", 1);
        else
            buffer_append(to, escape, sizeof escape);
    }
}

static void append_backslashed(const char *escaped, const char *value, struct buffer *to)
{
    for (const char *at = value; *at; at++) {
        if (strchr(escaped, *at))
            buffer_append(to, "\\", 1);
        buffer_append(to, at, 1);
    }
}

/* Appends the digits of base64 that depend only on the value, if `offset` bytes come before it. */
static void append_within_base64(size_t offset, const char *value, struct buffer *to)
{
    OWNED_BUFFER bytes = {0};
    OWNED_BUFFER digits = {0};
    buffer_printf(&bytes, "%*s%s", (int)offset, "", value);
    base64_append(&digits, buffer_text(&bytes), bytes.size);
    size_t start = (8 * offset + 5) / 6;
    size_t end = 8 * bytes.size / 6;
    to->failed |= bytes.failed || digits.failed;
    if (!to->failed && end >= start + MIN_BASE64_DIGITS)
        buffer_append(to, digits.data + start, end - start);
}

/* Moves the text of `form` to the list of what is masked. */
static void mask_form(struct secret_insertion *insertion, struct buffer *form)
{
    insertion->masked.failed |= form->failed;
    if (form->size > 0 && !buffer_has_item(&insertion->masked, form->data))
        buffer_append_item(&insertion->masked, form->data);
    buffer_truncate(form, 0);
}

static void list_forms(struct secret_insertion *insertion, const char *value)
{
    static const char *const escaped[] = {"", "\"\\", "\"\\/"};
    OWNED_BUFFER form = {0};
    for (size_t i = 0; i < COUNT_OF(escaped); i++) {
        append_backslashed(escaped[i], value, &form);
        mask_form(insertion, &form);
    }
    for (size_t i = 0; i < COUNT_OF(percent_styles); i++) {
        append_percent(&percent_styles[i], value, &form);
        mask_form(insertion, &form);
    }
    for (size_t offset = 0; offset < 3; offset++) {
        append_within_base64(offset, value, &form);
        mask_form(insertion, &form);
    }
    if (strlen(value) >= ESCAPED_BYTES + MIN_TAIL_BYTES) {
        buffer_printf(&form, "%s", value + ESCAPED_BYTES);
        mask_form(insertion, &form);
    }
}

void secret_insertion_list_forms(struct secret_insertion *insertion)
{
    BUFFER_EACH (const struct host_secret, secret, &insertion->egress_rules->host_secrets)
        if (host_equal(&secret->host, insertion->host))
            list_forms(insertion, secret->value);
}

/* Returns the value of the secret whose placeholder begins `text`, or NULL. */
static const char *find_value(const struct secret_insertion *insertion, const char *text)
{
    BUFFER_EACH (const struct host_secret, secret, &insertion->egress_rules->host_secrets)
        if (host_equal(&secret->host, insertion->host) && placeholder_begins(text, secret->name))
            return secret->value;
    return NULL;
}

/* Returns whether any placeholder was replaced. `style` is NULL for a value as it is. */
static bool append_replaced(struct secret_insertion *insertion, const char *text,
                            const struct percent_style *style, struct buffer *to)
{
    bool replaced = false;
    for (const char *found; (found = strstr(text, PLACEHOLDER_PREFIX));) {
        const char *value = find_value(insertion, found);
        buffer_append(to, text, (size_t)(found - text) + !value);
        if (value && style)
            append_percent(style, value, to);
        else if (value)
            buffer_append(to, value, strlen(value));
        text = found + (value ? PLACEHOLDER_BYTES : 1);
        replaced |= value != NULL;
    }
    buffer_append(to, text, strlen(text));
    insertion->inserted |= replaced;
    return replaced;
}

/* Some clients leave out the padding. */
static bool decode_login(const char *digits, struct buffer *login)
{
    OWNED_BUFFER padded = {0};
    buffer_printf(&padded, "%s%.*s", digits, (int)((4 - strlen(digits) % 4) % 4), "===");
    return base64_decode(buffer_text(&padded), login) && strlen(buffer_text(login)) == login->size;
}

/* Returns false, and appends nothing, unless the value is a login that holds a placeholder. */
static bool append_login(struct secret_insertion *insertion, const char *value, struct buffer *to)
{
    OWNED_BUFFER login = {0};
    OWNED_BUFFER replaced = {0};
    OWNED_BUFFER encoded = {0};
    if (strncasecmp(value, BASIC_SCHEME, strlen(BASIC_SCHEME)) != 0)
        return false;
    const char *digits = value + strlen(BASIC_SCHEME);
    if (!decode_login(digits + strspn(digits, " "), &login) ||
        !append_replaced(insertion, buffer_text(&login), NULL, &replaced))
        return false;
    base64_append(&encoded, buffer_text(&replaced), replaced.size);
    buffer_printf(to, BASIC_SCHEME "%s", buffer_text(&encoded));
    to->failed |= replaced.failed || encoded.failed;
    /* A server may leave out the padding. */
    OWNED_BUFFER unpadded = {0};
    buffer_append(&unpadded, buffer_text(&encoded), strcspn(buffer_text(&encoded), "="));
    mask_form(insertion, &unpadded);
    mask_form(insertion, &encoded);
    return true;
}

void secret_insertion_append_header(struct secret_insertion *insertion, const char *value,
                                    struct buffer *to)
{
    if (!append_login(insertion, value, to))
        append_replaced(insertion, value, NULL, to);
}

int secret_insertion_change_query(struct secret_insertion *insertion, struct url *url,
                                  struct error *err)
{
    OWNED_BUFFER query = {0};
    size_t path_size = url_path_size(url);
    if (!append_replaced(insertion, url->target + path_size, &percent_styles[0], &query))
        return 0;
    if (path_size + query.size > URL_TARGET_BYTES)
        return error_set(err, ERROR_INVALID, "with its secret, the URL is over %d bytes",
                         URL_TARGET_BYTES);
    memcpy(url->target + path_size, buffer_text(&query), query.size + 1);
    return buffer_check(&query, err);
}
