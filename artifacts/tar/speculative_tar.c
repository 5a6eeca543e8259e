#include "artifacts/tar/speculative_tar.h"

void speculative_tar_start(struct speculative_tar *guess, struct store *store)
{
    *guess = (struct speculative_tar){.records = {.store = store},
                                      .tar_writer = {.store = store, .records = &guess->records}};
    tar_writer_start(&guess->tar_writer);
    hasher_start(&guess->listing);
}

void speculative_tar_free(struct speculative_tar *guess)
{
    tar_writer_free(&guess->tar_writer);
    object_writer_free(&guess->records);
    buffer_free(&guess->last);
}

/* A file is listed later, when its digest is known. */
static int add_member(void *context, const char *path, const struct tree_entry *entry,
                      struct error *err)
{
    struct speculative_tar *guess = context;
    if (entry->type != NODE_FILE)
        artifact_hash_member(&guess->listing, path, entry, err);
    return tar_writer_add(&guess->tar_writer, path, entry, err);
}

int speculative_tar_add(struct speculative_tar *guess, const struct change *change,
                        struct error *err)
{
    if (!guess || guess->is_wrong)
        return 0;
    return artifact_visit_members(change, &guess->last, add_member, guess, err);
}

int speculative_tar_add_file(struct speculative_tar *guess, struct store *store,
                             const struct change *change, int file, struct object *body,
                             struct error *err)
{
    if (!guess || guess->is_wrong)
        return object_put_file(store, file, UINT64_MAX, body, err);

    struct sink tee = tar_writer_body(&guess->tar_writer);
    OWNED_WRITER writer = {.store = store, .tee = &tee};
    struct sink sink = object_sink(&writer);
    if (speculative_tar_add(guess, change, err) < 0 || io_drain(file, UINT64_MAX, &sink, err) < 0 ||
        object_finish(&writer, body, err) < 0)
        return -1;
    struct tree_entry entry = *change->entry;
    entry.digest = body->digest;
    artifact_hash_member(&guess->listing, change->path, &entry, err);
    int fits = tar_writer_end_body(&guess->tar_writer, &body->digest, err);
    guess->is_wrong = fits == 0;
    return fits < 0 ? -1 : 0;
}

int speculative_tar_store(struct speculative_tar *guess, const struct digest *before,
                          const struct digest *after, struct object *tar, struct error *err)
{
    struct store *store = guess->tar_writer.store;
    struct hasher listing;
    hasher_start(&listing);
    if (artifact_visit_all(store, before, after, artifact_hash_member, &listing, err) < 0)
        return -1;
    struct digest actual = hasher_finish(&listing);
    struct digest guessed = hasher_finish(&guess->listing);
    if (guess->is_wrong || !digest_equal(&actual, &guessed))
        return artifact_store(store, before, after, tar, err);
    return tar_writer_finish(&guess->tar_writer, tar, err);
}
