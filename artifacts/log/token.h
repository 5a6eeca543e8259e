/* The tokens that let others call a server. The store keeps only a hash of each, in a signed row.
 */
#pragma once

#include "artifacts/receipt/entry.h"

enum {
    TOKEN_NAME_MAX = 64,
};

struct token {
    char name[TOKEN_NAME_MAX + 1];
    char prefix[CHANNEL_MAX + 1]; /* empty for the whole store */
    bool read_only;
    struct timestamp created;
    struct timestamp expires; /* empty for never */
};

/* Appends the text to present, which cannot be had again. Durable on return. */
int token_create(struct store *store, const struct token *token, struct buffer *text,
                 struct error *err);
int token_list(struct store *store, struct buffer *names, struct error *err);
/* These three return 1, or 0 if there is no such token. One that has expired is still found. */
int token_get(struct store *store, const char *name, struct token *token, struct error *err);
int token_recognise(struct store *store, const char *text, struct token *token, struct error *err);
int token_remove(struct store *store, const char *name, struct error *err);

bool token_has_expired(const struct token *token);
json_t *token_describe(const struct token *token);

int token_hand_over(struct store *store, const struct signing_key *from,
                    const struct signing_key *to, struct error *err);
