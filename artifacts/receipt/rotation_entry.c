#include "artifacts/receipt/rotation_entry.h"

#include <inttypes.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/statement.h"

static const char *const actions[] = {"retire", "accept"};

void rotations_free(struct rotations *list)
{
    free(list->halves);
    *list = (struct rotations){0};
}

int rotations_add(struct rotations *list, const struct rotation *half, struct error *err)
{
    struct rotation *longer = reallocarray(list->halves, list->count + 1, sizeof *longer);
    if (!longer)
        return error_memory(err);
    list->halves = longer;
    longer[list->count++] = *half;
    return 0;
}

int rotation_describe(struct entry halves[static 2], const struct public_key *retired,
                      const struct public_key *successor, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(actions); i++) {
        json_t **request = &halves[i].request;
        value_set(request, "action", json_string(actions[i]));
        value_set(request, "retired", value_from_base64(retired, sizeof *retired));
        value_set(request, "successor", value_from_base64(successor, sizeof *successor));
        if (!*request)
            return error_memory(err);
    }
    return 0;
}

bool rotation_read(const struct entry *entry, struct rotation *half)
{
    const char *action = value_text(entry->request, "action");
    *half = (struct rotation){.self = entry->self,
                              .log_index = entry->log_index,
                              .log_root = entry->log_root,
                              .accepts = strcmp(action, actions[1]) == 0};
    memcpy(half->origin, entry->origin, sizeof half->origin);
    return entry->kind == ENTRY_KEY && strcmp(action, actions[half->accepts]) == 0 &&
           base64_decode_exactly(value_text(entry->request, "retired"), &half->retired,
                                 sizeof half->retired) &&
           base64_decode_exactly(value_text(entry->request, "successor"), &half->successor,
                                 sizeof half->successor);
}

const struct public_key *rotation_signer(const struct rotation *half)
{
    return half->accepts ? &half->successor : &half->retired;
}

int rotation_open(const struct receipt *receipt, struct entry *entry, struct rotation *half,
                  struct error *err)
{
    OWNED_ENTRY claim = {0};
    if (statement_decode(&receipt->statement, &claim, err) < 0)
        return -1;
    if (!rotation_read(&claim, half) || !public_key_is(rotation_signer(half), &receipt->signer))
        return error_set(err, ERROR_DAMAGED, "it is not the rotation that it is filed as");
    if (receipt_open(receipt, &(struct keyring){.keys = rotation_signer(half), .count = 1}, entry,
                     err) < 0)
        return -1;
    half->self = entry->self;
    return 0;
}

bool rotation_concerns(const struct rotation *half, const char *origin, const struct keyring *keys)
{
    return strcmp(half->origin, origin) == 0 ||
           (!half->accepts && keyring_has(keys, &half->retired));
}

static bool rotations_have(const struct rotations *list, const struct rotation *half)
{
    for (size_t i = 0; i < list->count; i++)
        if (digest_equal(&list->halves[i].self.digest, &half->self.digest))
            return true;
    return false;
}

static bool retires(const struct rotation *half, const struct key_id *key)
{
    return !half->accepts && public_key_is(&half->retired, key);
}

const struct rotation *rotations_find_retirement(const struct rotations *list,
                                                 const struct key_id *key,
                                                 const struct rotations *except)
{
    for (size_t i = 0; i < list->count; i++)
        if (retires(&list->halves[i], key) && !(except && rotations_have(except, &list->halves[i])))
            return &list->halves[i];
    return NULL;
}

int rotations_check_claim(const struct rotations *list, const struct entry *entry,
                          struct error *err)
{
    for (size_t i = 0; i < list->count; i++) {
        const struct rotation *end = &list->halves[i];
        bool before = strcmp(entry->origin, end->origin) == 0 && entry->log_index < end->log_index;
        if (before || digest_equal(&entry->self.digest, &end->self.digest) ||
            !retires(end, &entry->signer))
            continue;
        return error_set_code(
            err, ERROR_DAMAGED, EKEYEXPIRED,
            "it is signed by %s, and is not in that key's log before %s retired it",
            entry->signer.text, end->self.id);
    }
    return 0;
}

static bool follows(const struct rotation *half, const struct rotation *before)
{
    if (strcmp(half->origin, before->origin) != 0)
        return false;
    if (!half->accepts)
        return half->log_index > before->log_index &&
               public_key_equal(&half->retired, &before->successor);
    return half->log_index == before->log_index + 1 &&
           public_key_equal(&half->retired, &before->retired) &&
           public_key_equal(&half->successor, &before->successor);
}

int rotations_check_chain(const struct rotations *chain, struct buffer *keys, struct error *err)
{
    for (size_t i = 0; i < chain->count; i++) {
        const struct rotation *half = &chain->halves[i];
        if (half->accepts != (i % 2 == 1) || (i > 0 && !follows(half, half - 1)) ||
            (i == chain->count - 1 && !half->accepts))
            return error_set(err, ERROR_DAMAGED, "the log's rotations are broken at %s",
                             half->self.id);
        if (i == 0 || half->accepts)
            buffer_append(keys, rotation_signer(half), sizeof half->retired);
    }
    return buffer_check(keys, err);
}

int rotations_check_signer(const struct rotations *chain, const struct key_id *only, uint64_t index,
                           const struct key_id *signer, struct error *err)
{
    const struct rotation *latest = NULL;
    for (size_t i = 0; i < chain->count; i++)
        if (i == 0 || chain->halves[i].log_index <= index)
            latest = &chain->halves[i];
    struct key_id due = latest ? public_key_id(rotation_signer(latest)) : *only;
    if (strcmp(due.text, signer->text) == 0)
        return 0;
    return error_set(err, ERROR_DAMAGED,
                     "it is signed by %s, but at entry %" PRIu64 " the log's key was %s",
                     signer->text, index, due.text);
}
