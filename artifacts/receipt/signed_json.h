/* How bytes, digests and long lists are written in signed JSON. Constructors return NULL when
 * memory runs out, which jansson's own constructors pass on, so a document is checked once. */
#pragma once

#include <jansson.h>

#include "artifacts/crypto/base64.h"
#include "artifacts/crypto/digest.h"
#include "artifacts/store/store.h"

/* A string if `text` is UTF-8, and {"base64": ...} if it is not. */
json_t *value_from_bytes(const char *text);
json_t *value_from_items(const struct buffer *strings);      /* an array of those */
bool value_to_bytes(const json_t *value, struct buffer *to); /* fails on a NUL */

json_t *value_from_lossy(const char *data, size_t size);
json_t *value_or_null(const char *text); /* lossy too, and null for an empty text */
json_t *value_from_base64(const void *data, size_t size);

/* A member of an object, or "" and 0 if it has none of that type. */
const char *value_text(const json_t *object, const char *key);
uint64_t value_number(const json_t *object, const char *key);

/* {"sha256": HEX} */
json_t *value_from_digest(const struct digest *digest);
bool value_to_digest(const json_t *value, struct digest *digest);

/* Takes `item`. If that fails, the array is released and set to NULL. */
void value_push(json_t **array, json_t *item);
/* The same, for a member of an object. */
void value_set(json_t **object, const char *key, json_t *item);

/* A long array moves into a stored object and leaves its digest, to keep receipts small. */
int value_spill(struct store *store, json_t **list, struct error *err);
int value_unspill(struct store *store, json_t *list, json_t **array, struct error *err);

/* jansson takes a failed allocation for a syntax error, or drops a byte of a string and goes on.
 * This fails only for want of memory, and leaves `value` NULL if the text is not JSON. */
int value_parse(const char *text, size_t size, size_t flags, json_t **value, json_error_t *problem,
                struct error *err);

int value_dump(const json_t *value, size_t flags, struct buffer *to, struct error *err);
