/* Runs a recorded run again: from its parent's state, with its inputs, stdin, command, variables,
 * limits, image and engine. The replay is a run like any other, with a receipt that names the
 * original. It is on no channel, and has only the grants that are given again. A URL input comes
 * from the store. */
#pragma once

#include "broker/run/run.h"

struct replay {
    struct entry original;
    struct entry again;
    bool same_files; /* mtimes aside */
    bool same_stdout;
    bool same_exit;
};

#define OWNED_REPLAY OWNED(replay_free) struct replay

void replay_free(struct replay *replay);
bool replay_is_same(const struct replay *replay);
/* An array of the grants that one run had and the other did not, URL inputs aside. */
json_t *replay_grants_only_in(const struct entry *one, const struct entry *other);

/* Takes from `manner` only its grants and how to be cancelled. Succeeds whether or not
 * the result is the same. */
int replay_execute(const struct broker *broker, const char *ref, const struct run_request *manner,
                   struct replay *replay, struct error *err);
