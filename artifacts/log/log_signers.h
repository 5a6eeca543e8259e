/* Finds a sample of the entries that each key has signed. */
#pragma once

#include "artifacts/store/store.h"

/* Appends the digest of the log's last entry, and of one imported entry for each signer. */
int log_list_signer_samples(struct store *store, struct buffer *digests, struct error *err);
