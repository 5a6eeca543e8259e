/* Entries that change a channel without running anything. Each fills a zeroed entry. */
#pragma once

#include "broker/channel/uploaded_files.h"
#include "broker/core/broker.h"

/* Copies the host's `paths`, a list of strings, into the top of the channel's state. With
 * `takes_all`, git's ignored files and credentials are copied too. */
int edit_put(const struct broker *broker, const char *channel, const struct buffer *paths,
             bool takes_all, struct entry *entry, struct error *err);
/* The same with what a caller has sent. With no channel, it starts from nothing and moves none. */
int edit_put_sent(const struct broker *broker, const char *channel, const struct uploaded *sent,
                  struct entry *entry, struct error *err);
/* Puts a stored tree ahead of a run that has its turn, and makes that its parent. The put does not
 * advance, so the channel gets the files only if it gets the run. */
int edit_put_before(const struct broker *broker, const struct digest *tree, struct entry *run,
                    struct error *err);
/* Starts a new channel at REF's state. */
int edit_fork(const struct broker *broker, const char *ref, const char *channel,
              struct entry *entry, struct error *err);
/* Gives a channel REF's state. Its history stays: this is one more entry on it. */
int edit_reset(const struct broker *broker, const char *channel, const char *ref,
               struct entry *entry, struct error *err);

/* The name that cp would give the copy: empty for a path that ends in "." or "..". */
void edit_name_of_copy(const char *path, char name[static NAME_MAX + 1]);
