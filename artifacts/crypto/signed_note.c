#include "artifacts/crypto/signed_note.h"

#include <string.h>

#include "artifacts/crypto/digest.h"
#include "base/base64.h"
#include "base/text.h"

#define DASH "\xe2\x80\x94 "
#define ED25519 "\x01"

struct note_signature {
    uint8_t hint[4]; /* says which key */
    struct signature signature;
};

static struct digest hint_of(const char *name, const struct public_key *key)
{
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_add(&hasher, name, strcspn(name, "\n"));
    hasher_add(&hasher, "\n" ED25519, 2);
    hasher_add(&hasher, key->bytes, sizeof key->bytes);
    return hasher_finish(&hasher);
}

/* Appends the start of a signature line for this text. */
static void start_line(struct buffer *line, const char *text)
{
    buffer_printf(line, DASH "%.*s ", (int)strcspn(text, "\n"), text);
}

int signed_note_sign(struct buffer *text, const struct signing_key *key, struct error *err)
{
    if (buffer_check(text, err) < 0)
        return -1;
    struct note_signature made = {.signature = key_sign(key, text)};
    memcpy(made.hint, hint_of(text->data, key_public(key)).bytes, sizeof made.hint);
    OWNED_BUFFER line = {0};
    start_line(&line, text->data);
    base64_append(&line, &made, sizeof made);
    buffer_printf(text, "\n%s\n", buffer_text(&line));
    return buffer_check(&line, err) < 0 ? -1 : buffer_check(text, err);
}

static bool is_plain_text(const struct buffer *note)
{
    for (size_t i = 0; i < note->size; i++)
        if ((uint8_t)note->data[i] < ' ' && note->data[i] != '\n')
            return false;
    return text_is_utf8(note->data, note->size);
}

static int malformed(struct error *err)
{
    return error_set(err, ERROR_DAMAGED,
                     "it is not whole: it needs its text, a blank line, and its signature line");
}

/* Returns 1 if the signature is a trusted key's, and 0 if it is not. */
static int check_signature(const char *encoded, const struct buffer *text,
                           const struct keyring *trusted, struct key_id *signer, struct error *err)
{
    OWNED_BUFFER raw = {0};
    struct note_signature found;
    if (!base64_decode(encoded, &raw))
        return malformed(err);
    if (raw.size != sizeof found)
        return 0;
    memcpy(&found, raw.data, sizeof found);
    for (const struct public_key *key = trusted->keys; key != trusted->keys + trusted->count;
         key++) {
        if (memcmp(found.hint, hint_of(text->data, key).bytes, sizeof found.hint) != 0)
            continue;
        if (!public_key_verifies(key, text, &found.signature))
            return error_set(err, ERROR_DAMAGED, "its signature does not hold: it was changed");
        *signer = public_key_id(key);
        return 1;
    }
    return 0;
}

/* Returns where the signatures begin, or NULL. */
static const char *find_signatures(const struct buffer *note)
{
    const char *last = NULL;
    for (const char *at = buffer_text(note); (at = strstr(at, "\n\n")); at++)
        last = at + 2;
    return last;
}

int signed_note_open(const struct buffer *note, const struct keyring *trusted, struct buffer *text,
                     struct key_id *signer, struct error *err)
{
    const char *signatures = find_signatures(note);
    if (!signatures || !*signatures || note->data[note->size - 1] != '\n' || !is_plain_text(note))
        return malformed(err);

    OWNED_BUFFER ours = {0};
    OWNED_MEMORY char *lines = strdup(signatures);
    buffer_append(text, note->data, (size_t)(signatures - 1 - note->data));
    start_line(&ours, note->data);
    if (!lines || ours.failed || text->failed)
        return error_memory(err);

    bool signed_by_trusted = false;
    char *rest = NULL;
    for (char *line = strtok_r(lines, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        if (strncmp(line, DASH, strlen(DASH)) != 0)
            return error_set(err, ERROR_DAMAGED,
                             "a signature line does not begin with an em dash, which other "
                             "encodings lose; save it as UTF-8");
        int good = strncmp(line, ours.data, ours.size) == 0
                       ? check_signature(line + ours.size, text, trusted, signer, err)
                       : 0;
        if (good < 0)
            return -1;
        signed_by_trusted |= good > 0;
    }
    if (signed_by_trusted)
        return 0;
    return error_set_code(err, ERROR_DAMAGED, ENOKEY, "no trusted key signed it");
}

void signed_note_append_verifier(struct buffer *to, const char *name, const struct public_key *key)
{
    uint8_t typed[1 + sizeof key->bytes] = ED25519;
    memcpy(typed + 1, key->bytes, sizeof key->bytes);
    struct digest hint = hint_of(name, key);
    buffer_printf(to, "%s+%.8s+", name, digest_hex(&hint).text);
    base64_append(to, typed, sizeof typed);
}
