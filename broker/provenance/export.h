/* Writes a bundle: REF's whole state, and of its lineage every receipt, proof, network log, list of
 * files and run's code. Inputs, output, the values of variables and the files of earlier states may
 * be private, and stay out unless they are asked for. */
#pragma once

#include "artifacts/receipt/entry_content.h"
#include "broker/core/broker.h"

struct export_request {
    const char *ref;
    /* A mask of the optional parts to add, as far as the store still has them. Values that the
     * caller may not read are never added. */
    unsigned with;
    bool complete;          /* adds every part, and fails if the store lacks any of it */
    const char *checkpoint; /* the path of one to prove growth from, or NULL */
    const uint64_t *since;  /* or, optionally, just the size of one */
};

struct export_result {
    struct entry entry;
    uint64_t entries;
    uint64_t size;
    unsigned left_out; /* a mask of the parts of which the bundle lacks something */
    bool pruned;       /* some entry was */
    struct buffer
        exposed; /* a list of the ids of version 1 receipts that show values of variables */
};

#define OWNED_EXPORT OWNED(export_result_free) struct export_result

void export_result_free(struct export_result *result);

/* The mask of the optional parts that the request asks for. */
unsigned export_parts(const struct export_request *request);

/* After a failure, what was written has no manifest, and so passes for nothing. */
int export_bundle(const struct broker *broker, const struct export_request *request,
                  const struct sink *to, struct export_result *result, struct error *err);
