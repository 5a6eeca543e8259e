/* Provides helpers for the JSON that Outseal signs and prints. They convert bytes that may not be
 * UTF-8 and digests to and from JSON values, build, parse and write documents, and move a long list
 * into the store so that a signed document holds only its digest.
 *
 * A function that makes a value returns NULL when memory runs out. jansson's own constructors pass
 * a NULL on, so a caller needs to check only the finished document. */
#pragma once

#include <jansson.h>

#include "artifacts/crypto/digest.h"
#include "artifacts/store/store.h"
#include "base/base64.h"
#include "base/json_text.h"

/* Returns a string if `text` is UTF-8, and {"base64": ...} if it is not. */
json_t *value_from_bytes(const char *text);
/* Returns an array with the result of value_from_bytes for each string of a list. */
json_t *value_from_items(const struct buffer *strings);
/* Reverses value_from_bytes. Returns false if the value is malformed or holds a NUL. */
bool value_to_bytes(const json_t *value, struct buffer *to);

/* Returns a string in which any bytes that are not UTF-8 have been replaced. */
json_t *value_from_lossy(const char *data, size_t size);
/* Works like value_from_lossy, but returns a JSON null for an empty text. */
json_t *value_or_null(const char *text);
json_t *value_from_base64(const void *data, size_t size);

/* Returns a member of an object, or 0 if it is absent or is not an integer. */
uint64_t value_number(const json_t *object, const char *key);

/* A digest is written as {"sha256": HEX}. */
json_t *value_from_digest(const struct digest *digest);
bool value_to_digest(const json_t *value, struct digest *digest);

/* Appends `item` to the array, which takes ownership of it. On failure, the array is released and
 * set to NULL. */
void value_push(json_t **array, json_t *item);
/* Sets a member of an object, with the same rules as value_push. */
void value_set(json_t **object, const char *key, json_t *item);

/* Replaces a long array with the digest of a stored object that holds it, to keep receipts
 * small. */
int value_spill(struct store *store, json_t **list, struct error *err);
/* Gets the array that `list` is or refers to. A NULL `list` gives an empty array. */
int value_unspill(struct store *store, json_t *list, json_t **array, struct error *err);

/* Parses JSON, and leaves `value` NULL if the text is not JSON. Fails only if memory runs out. Use
 * this in place of json_loadb, which reports a failed allocation as a syntax error, or drops a byte
 * of a string and goes on. */
int value_parse(const char *text, size_t size, size_t flags, json_t **value, json_error_t *problem,
                struct error *err);

int value_dump(const json_t *value, size_t flags, struct buffer *to, struct error *err);
