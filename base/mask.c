#include "base/mask.h"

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
    OWNED_MASKER masker = {values, .to = sink_to_buffer(to)};
    struct sink sink = masker_sink(&masker);
    if (sink_write(&sink, text, strlen(text), &err) < 0 || masker_finish(&masker, &err) < 0)
        to->failed = true;
}

void masker_free(struct masker *masker)
{
    buffer_free(&masker->held);
}

/* The search for one value through what is held. */
struct hunt {
    const char *value;
    size_t size;
    size_t next; /* where it next occurs, or the end */
};

static void hunt_from(struct hunt *hunt, const struct buffer *held, size_t from)
{
    const char *found = memmem(held->data + from, held->size - from, hunt->value, hunt->size);
    hunt->next = found ? (size_t)(found - held->data) : held->size;
}

/* The first place from which the rest could be the beginning of the value, or the end. */
static size_t first_doubt(const struct hunt *hunt, const struct buffer *held, bool blind)
{
    size_t at = held->size >= hunt->size ? held->size - hunt->size + 1 : 0;
    if (blind) {
        const char *line_end = memrchr(held->data + at, '\n', held->size - at);
        return line_end ? (size_t)(line_end - held->data) + 1 : at;
    }
    while (at < held->size && memcmp(held->data + at, hunt->value, held->size - at) != 0)
        at++;
    return at;
}

/* Appends what is settled to `out`, and keeps the rest. */
static void settle(struct masker *masker, bool at_end, struct buffer *out)
{
    struct buffer *held = &masker->held;
    struct hunt hunts[MASK_MAX_VALUES];
    size_t count = 0;
    size_t settled = held->size;
    for (const char *value = NULL; (value = buffer_next_item(masker->values, value)); count++) {
        if (count == COUNT_OF(hunts)) {
            out->failed = true;
            return;
        }
        hunts[count] = (struct hunt){value, .size = strlen(value)};
        hunt_from(&hunts[count], held, 0);
        size_t doubt = at_end ? held->size : first_doubt(&hunts[count], held, masker->blind);
        settled = doubt < settled ? doubt : settled;
    }

    size_t done = masker->covered;
    for (;;) {
        struct hunt *first = NULL;
        for (struct hunt *hunt = hunts; hunt < hunts + count; hunt++)
            if (hunt->next < (first ? first->next : settled))
                first = hunt;
        if (!first)
            break;
        if (first->next >= done) {
            buffer_append(out, held->data + done, first->next - done);
            buffer_append(out, MASK_MARK, strlen(MASK_MARK));
        }
        done = first->next + first->size > done ? first->next + first->size : done;
        masker->found = true;
        hunt_from(first, held, first->next + 1);
    }
    if (settled > done)
        buffer_append(out, held->data + done, settled - done);
    masker->covered = done > settled ? done - settled : 0;
    memmove(held->data, held->data + settled, held->size - settled);
    buffer_truncate(held, held->size - settled);
}

static int pass_on(struct masker *masker, bool at_end, struct error *err)
{
    OWNED_BUFFER out = {0};
    if (buffer_check(&masker->held, err) < 0)
        return -1;
    if (masker->held.size > 0)
        settle(masker, at_end, &out);
    return buffer_check(&out, err) < 0 ? -1 : sink_write(&masker->to, out.data, out.size, err);
}

static int write_to_masker(void *context, const void *data, size_t size, struct error *err)
{
    struct masker *masker = context;
    buffer_append(&masker->held, data, size);
    if (pass_on(masker, false, err) == 0)
        return 0;
    /* The rest of it will never come, and it must not be let out at the end. */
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
    return pass_on(masker, true, err);
}
