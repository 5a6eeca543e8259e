/* Describes entries (the signed records of steps), files, images and channels (named series of
 * steps) as the JSON that callers see. The command line, HTTP and MCP give the same objects, whose
 * fields are a stable interface. A few functions put parts of those objects into words.
 *
 * Inline text and lists are bounded and are valid UTF-8, and the exact bytes stay in the store. A
 * function that takes no `struct error` returns NULL when memory runs out. */
#pragma once

#include "artifacts/image/image.h"
#include "artifacts/tree/diff.h"
#include "artifacts/tree/skipped.h"
#include "broker/core/broker.h"

enum {
    DESCRIBE_MAX_ITEMS = 1000,
};

/* Describes a run that has no entry yet. The object has an entry's fields, most of them null.
 * `argv` may be NULL. */
json_t *describe_pending(const char *id, bool running, const char *channel, const char *caller,
                         const struct buffer *argv);
/* Describes a live run of any process in the same way, from the intent that the run has recorded.
 */
int describe_live_run(const struct broker *broker, const struct entry *intent, json_t **out,
                      struct error *err);
/* Makes an array that describes each live run. */
int describe_live_runs(const struct broker *broker, json_t **list, struct error *err);
/* Describes what the receipt alone tells, without reading stored content. */
json_t *describe_outcome(const struct broker *broker, const struct entry *entry);
/* Describes the outcome and the command, as one row of a listing. */
int describe_summary(const struct broker *broker, const struct entry *entry, json_t **out,
                     struct error *err);
/* Describes everything: the summary, the output, the changes and the skipped files. */
int describe_entry(const struct broker *broker, const struct entry *entry, json_t **out,
                   struct error *err);

/* Adds the entry's command to an object. */
int describe_argv(struct store *store, const struct entry *entry, json_t **out, struct error *err);
json_t *describe_labels(const struct entry *entry);
/* Adds a run's code, inputs, stdin and variables to a summary. */
int describe_inputs(const struct broker *broker, const struct entry *entry, json_t **out,
                    struct error *err);
/* Appends a summary's command as a shell would take it, cut if it is longer than `most` bytes. */
void describe_command(const json_t *summary, size_t most, struct buffer *to);
/* Appends in the same way the variables that describe_inputs has added, except for those that
 * Outseal sets. */
void describe_variables(const json_t *description, size_t most, struct buffer *to);
/* Names the origin of an input that describe_inputs has added, if the input is not from an
 * entry. */
const char *describe_outside_source(const json_t *input);

/* Returns the state against which an entry's changes are listed. That is the parent's state, unless
 * the caller may not see the parent. Then it is the entry's own state, so that no changes are
 * listed. */
const struct digest *describe_base(const struct broker *broker, const struct entry *entry);
/* Counts the entry's changes of each kind. */
int describe_counts(const struct broker *broker, const struct entry *entry,
                    uint64_t counts[CHANGE_KINDS], struct error *err);

json_t *describe_channel(const struct entry *head);
/* Describes the summary, and each connection in the entry's network log. */
int describe_granted(const struct broker *broker, const struct entry *entry, json_t **out,
                     struct error *err);
json_t *describe_change(const struct change *change);
/* Returns an array with a path and a reason for each item of the list. */
json_t *describe_paths(const struct skipped *list);
json_t *describe_file(const char *path, const struct tree_entry *entry);

/* Sets `key` to the text, and `key`_base64 too if it is not UTF-8. */
void describe_bytes(json_t **object, const char *key, const char *text);

json_t *describe_stored_image(const struct image *image);
/* Appends a run's engine and image, in words. */
void describe_container(const struct entry *entry, struct buffer *to);
/* Appends which part of which session the entry is, with a start's terms or the reason for an end.
 * Appends nothing if the entry did not come from a session. */
void describe_session(const struct entry *entry, struct buffer *to);
/* Appends how a session's container was paused while the entry's files were stored, if it was. */
void describe_pause(const struct entry *entry, struct buffer *to);
