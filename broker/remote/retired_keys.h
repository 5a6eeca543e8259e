/* Keeps a client that holds several keys from accepting what a retired key signed too late.
 *
 * A list of public keys does not say which is the newest, and a server that has only a retired key
 * would not mention its successor. So a signature by one of the client's keys counts only if the
 * server accounts for each of the client's other keys, with something that this other key signed:
 *
 *  - A rotation of the same log. If the other key came later, the entry must be proved to be under
 *    the log's root as the later key signed it.
 *  - An entry of another log, which shows that the key belongs to a store that the server has
 *    imported from.
 *
 * A client with one key asks for none of this. */
#pragma once

#include "artifacts/receipt/key_rotation.h"

struct remote;

/* Holds what the server has shown about the client's keys. A zeroed struct is empty. */
struct key_evidence {
    struct rotations rotations; /* These are sorted by their positions in their logs. */
    /* Each receipt that one of the client's keys signed adds its signer and its log. */
    struct buffer key_uses;
    /* These entries were proved to precede the retirement of their key. */
    struct digest_set proved;
};

void key_evidence_free(struct key_evidence *evidence);

/* Fetches the evidence, and fails if the server itself signs with a retired key. */
int retired_keys_load(struct remote *remote, struct error *err);
/* Fails if a retired key signed the entry too late. The entry's signature must have been checked
 * already. */
int retired_keys_check_entry(struct remote *remote, const struct entry *entry, struct error *err);
/* Fails unless `signer` can be the current key of the log `origin`. */
int retired_keys_check_current(const struct remote *remote, const struct key_id *signer,
                               const char *origin, struct error *err);
