/* Exports an entry, the signed record of one step, and all the entries that it came from as a
 * bundle, which is one file that can be checked with nothing but public keys.
 *
 * A bundle holds all the files that the entry left in its working folder. For each of the entries,
 * it also holds the signed record, Merkle proof, network log, lists of files, and the code that was
 * run. Other content may be private, so it is left out unless it is asked for. That content is the
 * inputs, stdout and stderr, variable values, home folder, changes to the image, and files of
 * earlier entries. */
#pragma once

#include "artifacts/receipt/entry_content.h"
#include "broker/core/broker.h"

struct export_request {
    const char *ref;
    /* This mask names the optional parts to add, as far as the store still has them. Variable
     * values that the caller may not read are never added. */
    unsigned with;
    bool complete;          /* adds every part, and fails if the store lacks any of it */
    const char *checkpoint; /* the path of a checkpoint to prove growth from, or NULL */
    const uint64_t *since;  /* or only that checkpoint's size, or NULL */
};

struct export_result {
    struct entry entry;
    uint64_t entries;
    uint64_t size;
    unsigned left_out; /* a mask of the parts of which the bundle lacks something */
    bool pruned;       /* some entry of the lineage was pruned */
    /* This lists the ids of the version 1 receipts that show values of variables. */
    struct buffer exposed;
};

#define OWNED_EXPORT OWNED(export_result_free) struct export_result

void export_result_free(struct export_result *result);

/* Returns the mask of the optional parts that the request asks for. */
unsigned export_parts(const struct export_request *request);

/* After a failure, the output has no manifest, and so cannot be mistaken for a bundle. */
int export_bundle(const struct broker *broker, const struct export_request *request,
                  const struct sink *to, struct export_result *result, struct error *err);
