/* Checking an entry: with everything that it came from, in its store or in a bundle, or by its
 * receipt alone. A check that does not hold fails with ERROR_DAMAGED, and names the first thing
 * that broke, counting from the start of the lineage. */
#pragma once

#include "artifacts/bundle.h"
#include "broker/ledger.h"
#include "broker/lineage.h"
#include "broker/verify/requirement.h"

/* Zeroed asks for nothing extra. */
struct verify_request {
    const char *checkpoint;     /* the path of one that the log must have grown from */
    unsigned required;          /* a mask of requirements */
    const struct buffer *paths; /* of the state, each of which must hold what is in its... */
    const struct buffer *files; /* ...file of the host. Both are lists of strings */
    bool every_step;            /* go on past a broken step, and note each step's problem */
};

struct verification {
    struct entry entry;
    struct lineage lineage;
    uint64_t bytes;
    uint64_t imported;     /* how many of the lineage came by an import */
    struct buffer absent;  /* the digests of content that is not there, by agreement */
    uint64_t pruned;       /* how many of those were pruned, */
    uint64_t omitted;      /* and how many were left out of a bundle */
    struct buffer signers; /* these four are lists of strings */
    struct buffer puts;    /* the ids of the entries that brought files in from outside */
    struct buffer granted; /* the ids of those that had grants */
    struct buffer unknown; /* the ids of those whose kind is from a later version */
    struct requirements requirements;
    struct growth growth; /* if a checkpoint was given */
};

#define OWNED_VERIFICATION OWNED(verification_free) struct verification

void verification_free(struct verification *verification);

/* The code is ENODATA if REF's own state was pruned or omitted. */
int verify_ref(const struct broker *broker, const char *ref, const struct verify_request *request,
               struct verification *result, struct error *err);
/* Opens a closed `bundle`, and reads every byte of it. The broker need have no store. */
int verify_bundle(const struct broker *broker, const char *path, const struct keyring *trusted,
                  const struct keyring *distrusted, struct bundle *bundle,
                  const struct verify_request *request, struct verification *result,
                  struct error *err);
int verify_receipt(const struct keyring *trusted, const char *path, unsigned required,
                   struct verification *result, struct error *err);

/* Visits the subjects of a checked entry: the artifact, the state, then the written files. */
typedef int subject_visitor(void *context, const char *name, const struct digest *digest,
                            struct error *err);
int verify_subjects(const struct entry *entry, subject_visitor *visit, void *context,
                    struct error *err);
/* Visits each subject that has the content of the file at `path`, and fails if none has. */
int verify_file(const struct entry *entry, const char *path, subject_visitor *visit, void *context,
                struct error *err);
