#include "base/secret_mask.h"

#include <ctype.h>
#include <string.h>

bool mask_add(struct buffer *values, const char *secret)
{
    while (isspace((uint8_t)*secret))
        secret++;
    size_t size = strlen(secret);
    while (size > 0 && isspace((uint8_t)secret[size - 1]))
        size--;
    if (size < MASK_MIN_BYTES)
        return false;
    buffer_append(values, secret, size);
    buffer_append_item(values, "");
    return true;
}

bool mask_finds(const struct buffer *values, const char *text)
{
    for (const char *value = NULL; (value = buffer_next_item(values, value));)
        if (strstr(text, value))
            return true;
    return false;
}

void mask_append(const struct buffer *values, struct buffer *to, const char *text)
{
    struct error err;
    OWNED_MASKER masker = {.values = values, .to = sink_to_buffer(to)};
    struct sink sink = masker_sink(&masker);
    if (sink_write(&sink, text, strlen(text), &err) < 0 || masker_finish(&masker, &err) < 0)
        to->failed = true;
}

void masker_free(struct masker *masker)
{
    buffer_free(&masker->held);
    buffer_free(&masker->masked);
}

/* Tracks the search for one secret in the held bytes. */
struct secret_search {
    const char *value;
    size_t size;
    size_t next; /* This is the offset of the next occurrence, or the size of the held bytes. */
};

static void search_from(struct secret_search *search, const struct buffer *held, size_t from)
{
    const char *found = memmem(held->data + from, held->size - from, search->value, search->size);
    search->next = found ? (size_t)(found - held->data) : held->size;
}

/* These are the characters of most keys, and of their encodings in a URL and in base64. */
#define KEY_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789%+-./=\\_~"

/* Returns the offset that follows the last held byte which cannot be part of the secret, or `from`.
 * The result reveals only whether the secret has any character that keys do not usually have. */
static size_t after_last_separator(const struct secret_search *search, const struct buffer *held,
                                   size_t from)
{
    bool is_usual = strspn(search->value, KEY_CHARACTERS) == search->size;
    size_t at = held->size;
    for (; at > from; at--) {
        char byte = held->data[at - 1];
        if (is_usual ? !byte || !strchr(KEY_CHARACTERS, byte) : byte == '\n')
            break;
    }
    return at;
}

/* Returns the first offset at which an incomplete occurrence could start, or the held size. */
static size_t first_possible_start(const struct secret_search *search, const struct buffer *held,
                                   bool blind)
{
    size_t at = held->size >= search->size ? held->size - search->size + 1 : 0;
    if (blind)
        return after_last_separator(search, held, at);
    while (at < held->size && memcmp(held->data + at, search->value, held->size - at) != 0)
        at++;
    return at;
}

/* Masks the held bytes that later input cannot affect, and moves them to `out`. */
static void mask_held(struct masker *masker, bool at_end, struct buffer *out)
{
    struct buffer *held = &masker->held;
    struct secret_search searches[MASK_MAX_VALUES];
    size_t count = 0;
    size_t decided = held->size;
    for (const char *value = NULL; (value = buffer_next_item(masker->values, value)); count++) {
        if (count == COUNT_OF(searches)) {
            out->failed = true;
            return;
        }
        searches[count] = (struct secret_search){.value = value, .size = strlen(value)};
        search_from(&searches[count], held, 0);
        size_t possible_start =
            at_end ? held->size : first_possible_start(&searches[count], held, masker->blind);
        decided = possible_start < decided ? possible_start : decided;
    }

    size_t done = masker->covered;
    for (;;) {
        struct secret_search *first = NULL;
        for (struct secret_search *search = searches; search < searches + count; search++)
            if (search->next < (first ? first->next : decided))
                first = search;
        if (!first)
            break;
        if (first->next >= done) {
            buffer_append(out, held->data + done, first->next - done);
            buffer_append(out, MASK_MARK, strlen(MASK_MARK));
        }
        done = first->next + first->size > done ? first->next + first->size : done;
        masker->found = true;
        search_from(first, held, first->next + 1);
    }
    if (decided > done)
        buffer_append(out, held->data + done, decided - done);
    masker->covered = done > decided ? done - decided : 0;
    memmove(held->data, held->data + decided, held->size - decided);
    buffer_truncate(held, held->size - decided);
}

static int flush(struct masker *masker, bool at_end, struct error *err)
{
    struct buffer *out = &masker->masked;
    buffer_truncate(out, 0);
    if (buffer_check(&masker->held, err) < 0)
        return -1;
    if (masker->held.size > 0)
        mask_held(masker, at_end, out);
    return buffer_check(out, err) < 0 ? -1 : sink_write(&masker->to, out->data, out->size, err);
}

static int write_to_masker(void *context, const void *data, size_t size, struct error *err)
{
    struct masker *masker = context;
    buffer_append(&masker->held, data, size);
    if (flush(masker, false, err) == 0)
        return 0;
    /* The held bytes may be the start of a secret whose end will never arrive, so masker_finish
     * must not write them. */
    buffer_truncate(&masker->held, 0);
    masker->covered = 0;
    return -1;
}

struct sink masker_sink(struct masker *masker)
{
    return masker->values->size > 0 ? (struct sink){write_to_masker, masker} : masker->to;
}

int masker_finish(struct masker *masker, struct error *err)
{
    return flush(masker, true, err);
}
