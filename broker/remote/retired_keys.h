/* Stops a remote client that trusts several keys from accepting an entry, the signed record of one
 * step, that one of those keys signed after it was retired by a key rotation.
 *
 * A list of public keys does not say which is the newest, and a dishonest server that has only a
 * retired key would not mention the key that replaced it. So the client accepts an entry that one
 * of its keys signed only if, for each of its other keys, the server shows one of these two things,
 * signed by that other key:
 *
 *  - A key rotation in the same log as the entry. If the other key is the later one, the server
 *    must also prove that the entry is in the Merkle tree whose root the later key signed when it
 *    took over.
 *  - An entry of another log, which shows that the other key belongs to a store that the server has
 *    imported from.
 *
 * A client with one key asks for none of this. */
#pragma once

#include "artifacts/receipt/rotation_entry.h"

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
