/* Checking an entry: in its store with everything that it came from, or by its receipt alone. A
 * check that does not hold fails with ERROR_DAMAGED, and names the first thing that broke. */
#pragma once

#include "broker/broker.h"

struct verification {
    struct entry entry;
    uint64_t entries;
    uint64_t bytes;
    struct buffer signers; /* these two are lists of strings */
    struct buffer puts;    /* the ids of the entries that brought files in from outside */
};

#define OWNED_VERIFICATION OWNED(verification_free) struct verification

void verification_free(struct verification *verification);

/* Follows parents and inputs to the start, and checks each signature, link and stored byte. */
int verify_lineage(const struct broker *broker, const char *ref, struct verification *result,
                   struct error *err);

int verify_receipt(const struct keyring *trusted, const char *path, struct verification *result,
                   struct error *err);

/* Visits the subjects of a checked entry: the artifact, the state, then the written files. */
typedef int subject_visitor(void *context, const char *name, const struct digest *digest,
                            struct error *err);
int verify_subjects(const struct entry *entry, subject_visitor *visit, void *context,
                    struct error *err);
/* Visits each subject that has the content of the file at `path`, and fails if none has. */
int verify_file(const struct entry *entry, const char *path, subject_visitor *visit, void *context,
                struct error *err);
