/* Implements the three commands that change a channel, which is a named series of steps that share
 * their files, without running any code. `put` copies files into a channel, `fork` starts a new
 * channel with the files of an earlier step, and `reset` gives a channel the files of an earlier
 * step. Each function fills a zeroed entry, the signed record that it adds to the log. */
#pragma once

#include "broker/channel/uploaded_files.h"
#include "broker/core/broker.h"

/* Copies the host's `paths`, a list of strings, into the top of the channel's state. With
 * `takes_all`, git's ignored files and credentials are copied too. */
int edit_put(const struct broker *broker, const char *channel, const struct buffer *paths,
             bool takes_all, struct entry *entry, struct error *err);
/* Puts the files that a caller has uploaded. If `channel` is NULL, the put starts from an empty
 * state and moves no channel. */
int edit_put_uploaded(const struct broker *broker, const char *channel,
                      const struct uploaded *uploaded, struct entry *entry, struct error *err);
/* Logs a put of a stored tree, and makes that put the parent of `run`, which must have its
 * channel's lock. The put does not advance the channel, so the channel gets the files only if the
 * run advances it. */
int edit_put_before(const struct broker *broker, const struct digest *tree, struct entry *run,
                    struct error *err);
/* Starts a new channel at REF's state. */
int edit_fork(const struct broker *broker, const char *ref, const char *channel,
              struct entry *entry, struct error *err);
/* Gives a channel REF's state. The history stays, because the reset is one more entry on the
 * channel. */
int edit_reset(const struct broker *broker, const char *channel, const char *ref,
               struct entry *entry, struct error *err);

/* Finds the name that cp would give a copy of `path`. The name is empty if the path ends in "." or
 * "..". */
void edit_name_of_copy(const char *path, char name[static NAME_MAX + 1]);
