/* An artifact that is made while its files are first read, so that they need not be read back.
 *
 * What goes in an artifact is known only once the state is. So a speculative tar is a guess, and is
 * used only if its members prove to be exactly those of the difference. A wrong one costs time, and
 * may leave a few rows for gc. */
#pragma once

#include "artifacts/tar/artifact.h"
#include "artifacts/tar/tar_writer.h"

/* It must not move once started. */
struct speculative_tar {
    struct object_writer records;
    struct tar_writer tar_writer;
    struct hasher listing;
    struct buffer last;
    bool spoiled;
};

#define OWNED_SPECULATIVE_TAR OWNED(speculative_tar_free) struct speculative_tar

void speculative_tar_start(struct speculative_tar *speculative_tar, struct store *store);
void speculative_tar_free(struct speculative_tar *speculative_tar);

/* Changes come as diff_states gives them. These two take NULL for no speculative tar. */
int speculative_tar_add(struct speculative_tar *speculative_tar, const struct change *change,
                        struct error *err);
/* Stores an open file, whose entry has all but its digest, and may have the wrong size. */
int speculative_tar_add_file(struct speculative_tar *speculative_tar, struct store *store,
                             const struct change *change, int file, struct object *body,
                             struct error *err);

/* As tar_store, by the speculative tar if that was right. */
int speculative_tar_store(struct speculative_tar *speculative_tar, const struct digest *before,
                          const struct digest *after, struct object *tar, struct error *err);
