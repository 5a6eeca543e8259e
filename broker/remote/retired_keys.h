/* Keeps a client that holds several keys from accepting what a retired one signed too late.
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

/* What the server has shown about the client's keys. Zeroed is empty. */
struct key_evidence {
    struct rotations rotations; /* in the order of their places in their logs */
    struct buffer sightings;    /* for each receipt by one of the keys, its signer and its log */
    struct digest_set proved;   /* entries of retired keys that came before the retirement */
};

void key_evidence_free(struct key_evidence *evidence);

/* Fetches the evidence, and fails if the server itself signs with a retired key. */
int retirement_load(struct remote *remote, struct error *err);
/* Takes an entry whose signature has been checked. */
int retirement_check_entry(struct remote *remote, const struct entry *entry, struct error *err);
/* Fails unless the key can be the one that the log `origin` has at present. */
int retirement_check_current(const struct remote *remote, const struct key_id *signer,
                             const char *origin, struct error *err);
