/* The JSON that callers see. Every front gives the same objects, and their fields are a promise.
 * Inline text and lists are bounded and are valid UTF-8; the exact bytes stay in the store.
 * Functions without a `struct error` return NULL when memory runs out. */
#pragma once

#include "artifacts/image/image.h"
#include "artifacts/tree/diff.h"
#include "broker/core/broker.h"

enum {
    DESCRIBE_MAX_ITEMS = 1000,
};

/* A run that has no entry yet, with the same fields, most of them null. `argv` is optional. */
json_t *describe_pending(const char *id, bool running, const char *channel, const char *caller,
                         const struct buffer *argv);
/* What the receipt alone can tell. */
json_t *describe_outcome(const struct broker *broker, const struct entry *entry);
/* That and the command: a row of a listing. */
int describe_summary(const struct broker *broker, const struct entry *entry, json_t **out,
                     struct error *err);
/* The summary, and the output, changes and skipped files. */
int describe_entry(const struct broker *broker, const struct entry *entry, json_t **out,
                   struct error *err);

/* Adds a run's code, inputs, stdin and variables to a summary. */
int describe_inputs(const struct broker *broker, const struct entry *entry, json_t **out,
                    struct error *err);
/* Appends a summary's command as a shell would take it, cut if it is longer than `most` bytes. */
void describe_command(const json_t *summary, size_t most, struct buffer *to);
/* The same for the variables that describe_inputs has added, less Outseal's own. */
void describe_variables(const json_t *description, size_t most, struct buffer *to);
/* Where an input that describe_inputs has added is from, if it is not from an entry. */
const char *describe_outside_source(const json_t *input);

/* The state that an entry's changes are told from. That is its parent's, unless the caller may not
 * see the parent: then it is its own, and none are told. */
const struct digest *describe_base(const struct broker *broker, const struct entry *entry);
/* How many changes of each kind the entry made. */
int describe_counts(const struct broker *broker, const struct entry *entry,
                    uint64_t counts[CHANGE_KINDS], struct error *err);

json_t *describe_channel(const struct entry *head);
/* A summary, with each connection of its network log. */
int describe_granted(const struct broker *broker, const struct entry *entry, json_t **out,
                     struct error *err);
json_t *describe_change(const struct change *change);
json_t *describe_file(const char *path, const struct tree_entry *entry);

/* Sets `key` to the text, and `key`_base64 too if it is not UTF-8. */
void describe_bytes(json_t **object, const char *key, const char *text);

json_t *describe_stored_image(const struct image *image);
/* Appends a run's engine and image, in words. */
void describe_container(const struct entry *entry, struct buffer *to);
