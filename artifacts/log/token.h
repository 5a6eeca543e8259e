/* Creates, recognises and removes the bearer tokens with which clients authenticate to an Outseal
 * server. A token may expire, be read-only, or be limited to some channels, which are named
 * histories of runs. The store keeps only a hash of each token, in a signed row. */
#pragma once

#include "artifacts/receipt/entry.h"

enum {
    TOKEN_NAME_MAX = 64,
};

struct token {
    char name[TOKEN_NAME_MAX + 1];
    /* The token may use only the channels at and beneath this prefix. */
    char prefix[CHANNEL_MAX + 1]; /* empty for the whole store */
    bool read_only;
    struct timestamp created;
    struct timestamp expires; /* empty for never */
};

/* Stores a new token durably, and appends its secret text, which cannot be recovered later. */
int token_create(struct store *store, const struct token *token, struct buffer *text,
                 struct error *err);
int token_list(struct store *store, struct buffer *names, struct error *err);
/* The next three functions return 1, or 0 if there is no such token. An expired token is still
 * found. */
int token_get(struct store *store, const char *name, struct token *token, struct error *err);
int token_recognise(struct store *store, const char *text, struct token *token, struct error *err);
int token_remove(struct store *store, const char *name, struct error *err);

bool token_has_expired(const struct token *token);
json_t *token_describe(const struct token *token);

/* A key rotation signs these rows again. */
extern const struct signed_row_kind token_rows;
