/* A token's text is "outseal_", its name, "_" and 256 random bits in hex. That many bits cannot be
 * guessed, so a fast hash protects them as well as a slow one would. */
#include "artifacts/log/token.h"

#include <sodium.h>
#include <stdio.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/signed_row.h"
#include "artifacts/store/store_private.h"

#define MARK "outseal_"

struct token_hash {
    uint8_t bytes[crypto_generichash_BYTES];
};

const struct signed_row_kind token_rows = {
    .noun = "record",
    .payload_type = "urn:outseal:token",
    .list = "SELECT name FROM tokens ORDER BY name",
    .read = "SELECT signature, statement FROM tokens WHERE name = ?",
    .write = "REPLACE INTO tokens (name, signature, statement) VALUES (?, ?, ?)",
    .erase = "DELETE FROM tokens WHERE name = ? RETURNING 1",
};

static struct token_hash hash_of(const char *text)
{
    struct token_hash hash;
    crypto_generichash(hash.bytes, sizeof hash, (const uint8_t *)text, strlen(text), NULL, 0);
    return hash;
}

json_t *token_describe(const struct token *token)
{
    return json_pack("{ss so sb ss so}", "name", token->name, "prefix",
                     value_or_null(token->prefix), "read_only", token->read_only, "created",
                     token->created.text, "expires", value_or_null(token->expires.text));
}

bool token_has_expired(const struct token *token)
{
    return token->expires.text[0] && clock_ms_since(&token->expires) > 0;
}

int token_create(struct store *store, const struct token *token, struct buffer *text,
                 struct error *err)
{
    struct digest secret;
    randombytes_buf(&secret, sizeof secret);
    buffer_printf(text, MARK "%s_%s", token->name, digest_hex(&secret).text);
    struct token_hash hash = hash_of(buffer_text(text));

    OWNED_BUFFER payload = {0};
    json_auto_t *record = token_describe(token);
    value_set(&record, "blake2b", value_from_base64(&hash, sizeof hash));
    if (buffer_check(text, err) < 0 || value_dump(record, JSON_COMPACT, &payload, err) < 0)
        return -1;

    const struct signing_key *key;
    OWNED_BUFFER names = {0};
    OWNED_TRANSACTION *db = db_begin(store->db, DB_DURABLE, err);
    if (!db || token_list(store, &names, err) < 0 || store_key(store, &key, err) < 0)
        return -1;
    if (buffer_has_item(&names, token->name))
        return error_set(err, ERROR_CONFLICT,
                         "there is a token '%s' already; revoke it, or choose another name",
                         token->name);
    if (signed_row_write(db, &token_rows, token->name, &payload, key, err) < 0)
        return -1;
    return db_commit(&db, err);
}

int token_list(struct store *store, struct buffer *names, struct error *err)
{
    return signed_row_list(store->db, &token_rows, names, err);
}

static int load(struct store *store, const char *name, struct token *token, struct token_hash *hash,
                struct error *err)
{
    OWNED_BUFFER payload = {0};
    int found = signed_row_get(store, &token_rows, name, &payload, err);
    if (found <= 0)
        return found;
    json_auto_t *record = NULL;
    if (value_parse(buffer_text(&payload), payload.size, 0, &record, NULL, err) < 0)
        return -1;
    if (strcmp(value_text(record, "name"), name) != 0 ||
        !base64_decode_exactly(value_text(record, "blake2b"), hash, sizeof *hash))
        return error_set(err, ERROR_DAMAGED, "the record of %s is that of another token", name);
    token->read_only = json_is_true(json_object_get(record, "read_only"));
    snprintf(token->name, sizeof token->name, "%s", name);
    snprintf(token->prefix, sizeof token->prefix, "%s", value_text(record, "prefix"));
    snprintf(token->created.text, sizeof token->created.text, "%s", value_text(record, "created"));
    snprintf(token->expires.text, sizeof token->expires.text, "%s", value_text(record, "expires"));
    return 1;
}

int token_get(struct store *store, const char *name, struct token *token, struct error *err)
{
    int found = load(store, name, token, &(struct token_hash){0}, err);
    return found < 0 && err->kind == ERROR_DAMAGED ? error_advise(err, "revoke that token") : found;
}

int token_recognise(struct store *store, const char *text, struct token *token, struct error *err)
{
    const char *start = strncmp(text, MARK, strlen(MARK)) == 0 ? text + strlen(MARK) : "";
    const char *end = strrchr(start, '_');
    if (!end || end - start > TOKEN_NAME_MAX)
        return 0;
    char name[sizeof token->name];
    snprintf(name, sizeof name, "%.*s", (int)(end - start), start);
    struct token_hash kept;
    struct token_hash given = hash_of(text);
    int found = load(store, name, token, &kept, err);
    if (found < 0)
        return err->kind == ERROR_DAMAGED ? 0 : -1;
    return found && sodium_memcmp(&kept, &given, sizeof kept) == 0;
}

int token_remove(struct store *store, const char *name, struct error *err)
{
    return signed_row_remove(store, &token_rows, name, DB_DURABLE, err);
}
