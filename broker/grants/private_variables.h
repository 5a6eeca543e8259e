/* Keeps the values of a run's environment variables out of its receipt, the signed record that
 * others may see. It stores the values separately, and reads them back for those who may see them.
 *
 * A setter is whoever set a variable: the caller, or the server's operator. The receipt lists such
 * a variable by its name alone. The values of each setter are stored as one object, which begins
 * with a random salt so that its digest cannot confirm a guess. An environment here is a list of
 * NAME=VALUE strings. */
#pragma once

#include "broker/core/broker.h"

/* Says who set the variables of a run. */
struct variable_sources {
    const struct buffer *caller;
    const struct buffer *server_operator; /* or NULL */
    bool is_replay;
};

/* Stores the values that `sources` set, and names them in the entry. `list` gets the environment
 * as the receipt has it. */
int variables_seal(struct store *store, const struct variable_sources *sources,
                   const struct buffer *environment, struct entry *entry, json_t **list,
                   struct error *err);

/* Appends a run's environment as the broker's caller may see it. A value that is somebody else's,
 * or that was pruned or omitted, is given as MASK_MARK. */
int variables_show(const struct broker *broker, const struct entry *run, struct buffer *environment,
                   struct error *err);
/* Appends a run's environment with every value, less the variables that its grants brought. */
int variables_load(struct store *store, const struct entry *run, struct buffer *environment,
                   struct error *err);
/* Fails unless the values that are in the store agree with the names in the receipt. */
int variables_check(struct store *store, const struct entry *run, struct error *err);

/* Returns 1 if the entry has a version 1 receipt with values other than Outseal's own, or 0. Such a
 * receipt does not tell the image's variables from those of -e. */
int variables_are_exposed(struct store *store, const struct entry *entry, struct error *err);
