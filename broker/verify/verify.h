/* Verifies an entry, the signed record of one step. It is checked either with its files and all the
 * entries that it came from, in a store or an exported bundle, or by its signature alone. This
 * module also checks whether an entry signs a given file. A failed verification gives
 * ERROR_DAMAGED, and names the first broken thing, counting from the oldest entry. */
#pragma once

#include "artifacts/pack/bundle.h"
#include "broker/core/log_merkle.h"
#include "broker/verify/lineage.h"
#include "broker/verify/requirement.h"

/* A zeroed request asks for no extra checks. */
struct verify_request {
    const char *checkpoint; /* the path of a checkpoint that the log must extend */
    unsigned required;      /* a mask of requirements */
    /* Each of these paths in the state must have the same content as the corresponding file of the
     * host in `files`. Both are lists of strings. */
    const struct buffer *paths;
    const struct buffer *files;
    bool every_step; /* go on past a broken step, and note each step's problem */
};

struct verification {
    struct entry entry;
    struct lineage lineage;
    uint64_t bytes;
    uint64_t imported;      /* how many of the lineage's entries were imported */
    uint64_t history;       /* how many entries history_check has read, or 0 */
    uint64_t rolled_back;   /* how many of those are not in the lineage */
    struct buffer absent;   /* the digests of content that was pruned or omitted */
    uint64_t pruned;        /* how many of the absent digests were pruned */
    uint64_t omitted;       /* how many were omitted from a bundle */
    unsigned absent_parts;  /* a mask of the parts that have absent content */
    unsigned omitted_parts; /* a mask of the parts that have omitted content */
    /* Each of the remaining buffers is a list of strings. */
    struct buffer signers;
    struct buffer puts;    /* the ids of the entries that brought files in from outside */
    struct buffer granted; /* the ids of the entries that had grants */
    struct buffer unknown; /* the ids of the entries of an unknown kind */
    struct buffer failed;  /* the ids of the runs that did not exit with 0 */
    struct buffer sampled; /* the ids of the runs with a limit that was enforced only by sampling */
    struct buffer exposed; /* the ids of the version 1 receipts that show values of variables */
    struct requirements requirements;
    struct log_growth growth; /* if a checkpoint was given */
};

#define OWNED_VERIFICATION OWNED(verification_free) struct verification

void verification_free(struct verification *verification);
/* Adds a checked entry to the verification's lists, and evaluates the requirements that the entry
 * can break. */
int verification_add(struct verification *verification, const struct entry *entry,
                     struct error *err);
/* Appends to a list of strings a sentence for each thing that a reader could miss in a lineage that
 * verified: runs that failed, and limits that were only sampled. */
void verification_list_caveats(const struct verification *verification, struct buffer *sentences);

/* Verifies REF in the broker's store. The error's code is ENODATA if REF's own state was pruned or
 * omitted. */
int verify_ref(const struct broker *broker, const char *ref, const struct verify_request *request,
               struct verification *result, struct error *err);
/* Opens the file at `path` into a closed `bundle`, and verifies every byte of it. The broker does
 * not need a store. */
int verify_bundle(const struct broker *broker, const char *path, const struct keyring *trusted,
                  const struct keyring *distrusted, struct bundle *bundle,
                  const struct verify_request *request, struct verification *result,
                  struct error *err);
int verify_receipt(const struct keyring *trusted, const char *path, unsigned required,
                   struct verification *result, struct error *err);

typedef int subject_visitor(void *context, const char *name, const struct digest *digest,
                            struct error *err);
/* Visits the subjects that a checked entry signs, which are its artifact, its state and then the
 * files that it wrote. */
int verify_subjects(const struct entry *entry, subject_visitor *visit, void *context,
                    struct error *err);
/* Returns how many trailing components two paths have in common. */
unsigned verify_common_names(const char *a, const char *b);
/* Returns 1 if the entry signs the name of the file at `path`, but not with this digest, and then
 * puts that subject's name in the empty `subject`. Otherwise it returns 0. */
int verify_name_conflict(const struct entry *entry, const char *path, const struct digest *digest,
                         struct buffer *subject, struct error *err);
/* Visits each subject that has the content of the file at `path`. Fails if none has, or if the
 * entry signs other content under the file's name. */
int verify_file(const struct entry *entry, const char *path, subject_visitor *visit, void *context,
                struct error *err);
