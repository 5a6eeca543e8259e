/* Implements the operations that change a channel without bringing it any files of their own. A
 * channel is a named series of steps that share their files. Each operation fills a zeroed entry,
 * the signed record that it adds to the log. This module also has the first and the last step of a
 * put and of a merge. */
#pragma once

#include "artifacts/tar/speculative_tar.h"
#include "artifacts/tree/skipped.h"
#include "broker/retention/writer_lease.h"

/* Starts a new channel at REF's state. */
int channel_fork(const struct broker *broker, const char *ref, const char *channel,
                 struct entry *entry, struct error *err);
/* Gives a channel REF's state. The history stays, because the reset is one more entry on the
 * channel. */
int channel_reset(const struct broker *broker, const char *channel, const char *ref,
                  struct entry *entry, struct error *err);

/* The next two functions are refused while the channel has a run or a session. `cancel_fd` can end
 * their wait for any other writer, and may be NULL. */

/* Ends a channel's history, and frees its name. */
int channel_drop(const struct broker *broker, const char *channel, const int *cancel_fd,
                 struct entry *entry, struct error *err);
/* Logs a drop of the old name and, in the same commit, the rename that `entry` gets. */
int channel_rename(const struct broker *broker, const char *old, const char *new,
                   const int *cancel_fd, struct entry *entry, struct error *err);

/* Checks that the caller may sign an entry on the channel, which may be NULL, and begins a lease.
 */
int channel_edit_prepare(const struct broker *broker, const char *channel, struct lease *lease,
                         struct error *err);
/* Seals the entry with the state, as seal_state does, and logs it. */
int channel_edit_commit(const struct broker *broker, struct entry *entry,
                        const struct digest *state, const struct skipped *skipped,
                        struct speculative_tar *speculative_tar, struct error *err);
