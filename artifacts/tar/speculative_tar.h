/* Builds a run's artifact, the tar of the files that the run added or changed, while the run's
 * working folder is being scanned and stored. Each file then has to be read only once.
 *
 * Which files belong in the artifact is known for certain only after the scan has ended. So the tar
 * that is built during the scan is a guess. It is used only if its members prove to be exactly the
 * files that were added or changed, and otherwise the artifact is built again from the store. A
 * wrong guess costs time, and may leave a few unused database rows for garbage collection to
 * delete. */
#pragma once

#include "artifacts/tar/artifact.h"
#include "artifacts/tar/tar_writer.h"

/* The struct must not move once it has been started. */
struct speculative_tar {
    struct object_writer records;
    struct tar_writer tar_writer;
    struct hasher listing;
    struct buffer last;
    bool is_wrong;
};

#define OWNED_SPECULATIVE_TAR OWNED(speculative_tar_free) struct speculative_tar

void speculative_tar_start(struct speculative_tar *guess, struct store *store);
void speculative_tar_free(struct speculative_tar *guess);

/* Changes must come in the order in which diff_states gives them. The next two functions accept
 * NULL for no speculative tar. */
int speculative_tar_add(struct speculative_tar *guess, const struct change *change,
                        struct error *err);
/* Stores an open file, and adds it to the tar. The change's entry has no digest yet, and its size
 * may be out of date. */
int speculative_tar_add_file(struct speculative_tar *guess, struct store *store,
                             const struct change *change, int file, struct object *body,
                             struct error *err);

/* Stores the artifact as artifact_store does, using the speculative tar if the guess was right. */
int speculative_tar_store(struct speculative_tar *guess, const struct digest *before,
                          const struct digest *after, struct object *tar, struct error *err);
