/* Writes a bundle: REF's whole state, and of its lineage every receipt, proof, log, input and list
 * of files. The files of earlier states stay out unless they are asked for, since a step may have
 * been there to delete them. */
#pragma once

#include "broker/broker.h"

struct export_request {
    const char *ref;
    bool complete;
    const char *checkpoint; /* the path of one to prove growth from, or NULL */
    const uint64_t *since;  /* or, optionally, just the size of one */
};

struct export_result {
    struct entry entry;
    uint64_t entries;
    uint64_t size;
    bool complete; /* nothing was left out */
    bool pruned;   /* some entry was */
};

#define OWNED_EXPORT OWNED(export_result_free) struct export_result

void export_result_free(struct export_result *result);

/* After a failure, what was written has no manifest, and so passes for nothing. */
int export_bundle(const struct broker *broker, const struct export_request *request,
                  const struct sink *to, struct export_result *result, struct error *err);
