/* Runs a recorded run again, and compares the files, stdout and exit status of the two.
 *
 * The replay starts from the same files as the original run did, with the same inputs, stdin,
 * command, variables, limits, image and container engine. It is an ordinary run whose signed record
 * names the original. No later run inherits its files, and it has only the extra access, such as to
 * a host, that the caller gives again. An input that the original downloaded from a URL is taken
 * from the store. */
#pragma once

#include "broker/run/run.h"

struct replay {
    struct entry original;
    struct entry again;
    bool same_files; /* ignoring modification times */
    bool same_stdout;
    bool same_cell; /* is also true if the run was not a cell */
    bool same_exit;
};

#define OWNED_REPLAY OWNED(replay_free) struct replay

void replay_free(struct replay *replay);
bool replay_is_same(const struct replay *replay);
/* Returns an array of the grants that `one` had and `other` did not, apart from URL inputs. */
json_t *replay_grants_only_in(const struct entry *one, const struct entry *other);

/* Only the grants, `cancel_fd` and `on_start` of `options` are used. The function succeeds whether
 * or not the results are the same. */
int replay_execute(const struct broker *broker, const char *ref, const struct run_request *options,
                   struct replay *replay, struct error *err);
