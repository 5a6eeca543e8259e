/* Decides which entries of a channel are steps for a model, and counts ~N in those steps. An entry
 * is the signed record of one operation.
 *
 * A model that asks to go one step back means to undo something. So an entry is a step only if it
 * changed the files, home or the root. A session, which is a container that stays alive for many
 * commands, also adds entries at moments that the model does not choose. Its start, its end, and a
 * background command that merely ended with it are never steps. */
#pragma once

#include "artifacts/receipt/session_entry.h"
#include "broker/core/broker.h"

/* Returns whether the channel had other files after the entry than before it. A file's time does
 * not count, and nor does a cell's automatic `_`. If the files cannot be read, as after a prune,
 * they count as changed. */
bool model_steps_changed_files(const struct broker *broker, const struct entry *entry);
bool model_steps_is_step(const struct broker *broker, const struct entry *entry);

/* Works like ref_resolve, but NAME~N is the entry that has the files as they were just before the
 * last N steps. If that lies before the channel's first entry, this fails with the code ERANGE, and
 * `entry` is that first entry. */
int model_steps_resolve(const struct broker *broker, const char *ref, struct entry *entry,
                        struct error *err);
