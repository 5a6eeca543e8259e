/* Checking an entry: with everything that it came from, in its store or in a bundle, or by its
 * receipt alone. A check that does not hold fails with ERROR_DAMAGED, and names the first thing
 * that broke, counting from the start of the lineage. */
#pragma once

#include "artifacts/pack/bundle.h"
#include "broker/core/log_tree.h"
#include "broker/verify/lineage.h"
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
    uint64_t imported;      /* how many of the lineage came by an import */
    struct buffer absent;   /* the digests of content that is not there, by agreement */
    uint64_t pruned;        /* how many of those were pruned, */
    uint64_t omitted;       /* and how many were left out of a bundle */
    unsigned absent_parts;  /* a mask of the parts that the absent content belongs to, */
    unsigned omitted_parts; /* and one for just the omitted content */
    struct buffer signers;  /* from here on, each buffer is a list of strings */
    struct buffer puts;     /* the ids of the entries that brought files in from outside */
    struct buffer granted;  /* the ids of those that had grants */
    struct buffer unknown;  /* the ids of those whose kind is from a later version */
    struct buffer failed;   /* the ids of the runs that did not exit with 0 */
    struct buffer sampled; /* the ids of the runs with a limit that was enforced only by sampling */
    struct buffer exposed; /* the ids of the version 1 receipts that show values of variables */
    struct requirements requirements;
    struct growth growth; /* if a checkpoint was given */
};

#define OWNED_VERIFICATION OWNED(verification_free) struct verification

void verification_free(struct verification *verification);
/* Adds a checked entry to the lists above, and judges the requirements that it can break. */
int verification_add(struct verification *verification, const struct entry *entry,
                     struct error *err);
/* Appends to a list of strings a sentence for each thing that a reader could miss in a lineage that
 * verified: runs that failed, and limits that were only sampled. */
void verification_list_caveats(const struct verification *verification, struct buffer *sentences);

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
/* How many names two paths have in common at their ends. */
unsigned verify_common_names(const char *a, const char *b);
/* Returns 1 if the entry signs the name of the file at `path`, but not with this digest, and then
 * appends that subject's name. Otherwise it returns 0. */
int verify_name_conflict(const struct entry *entry, const char *path, const struct digest *digest,
                         struct buffer *subject, struct error *err);
/* Visits each subject that has the content of the file at `path`. Fails if none has, or if the
 * entry signs other content under the file's name. */
int verify_file(const struct entry *entry, const char *path, subject_visitor *visit, void *context,
                struct error *err);
