/* Decides which entries of a channel are steps of the model's under `outseal mcp --session`, and
 * counts ~N in those steps. An entry is the signed record of one operation.
 *
 * A session, which is a container that stays alive for many commands, adds entries at moments that
 * the model does not choose: its start, its end, and the end of each background command. If those
 * counted, "one step back" would often undo nothing. So a start or an end is never a step. A
 * background command is one only if it changed files, and did not merely end with its session. */
#pragma once

#include "artifacts/receipt/session_entry.h"
#include "broker/core/broker.h"

bool model_steps_changed_files(const struct entry *entry);
bool model_steps_is_step(const struct entry *entry);

/* Works like ref_resolve, but NAME~N is the entry that has the files as they were just before the
 * last N steps. */
int model_steps_resolve(const struct broker *broker, const char *ref, struct entry *entry,
                        struct error *err);
