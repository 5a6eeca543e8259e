#include "artifacts/entry.h"

#include <sodium.h>
#include <stdio.h>
#include <string.h>

void entry_free(struct entry *entry)
{
    json_decref(entry->files);
    json_decref(entry->skipped);
    json_decref(entry->request);
    json_decref(entry->execution);
    free(entry->inputs);
    *entry = (struct entry){0};
}

void entry_start(struct entry *entry, enum entry_kind kind, const char *origin)
{
    uint8_t random[ENTRY_ID_DIGITS / 2];
    char digits[ENTRY_ID_DIGITS + 1];
    randombytes_buf(random, sizeof random);
    sodium_bin2hex(digits, sizeof digits, random, sizeof random);
    snprintf(entry->self.id, sizeof entry->self.id, ENTRY_ID_PREFIX "%s", digits);
    snprintf(entry->origin, sizeof entry->origin, "%s", origin);
    entry->kind = kind;
    entry->started = clock_now();
}

bool entry_id_is_valid(const char *id)
{
    size_t prefix = strlen(ENTRY_ID_PREFIX);
    return strncmp(id, ENTRY_ID_PREFIX, prefix) == 0 && strlen(id + prefix) == ENTRY_ID_DIGITS &&
           strspn(id + prefix, "0123456789abcdef") == ENTRY_ID_DIGITS;
}

bool entry_link_is_set(const struct entry_link *link)
{
    return link->id[0] != '\0';
}

const char *entry_kind_name(enum entry_kind kind)
{
    static const char *const names[ENTRY_KINDS] = {"run", "put", "fork", "reset"};
    return names[kind];
}

const char *entry_stream_name(size_t stream)
{
    return stream == 0 ? "stdout" : "stderr";
}
