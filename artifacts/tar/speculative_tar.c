#include "artifacts/tar/speculative_tar.h"

void speculative_tar_start(struct speculative_tar *speculative_tar, struct store *store)
{
    *speculative_tar = (struct speculative_tar){
        {.store = store}, .tar_writer = {store, .records = &speculative_tar->records}};
    tar_writer_start(&speculative_tar->tar_writer);
    hasher_start(&speculative_tar->listing);
}

void speculative_tar_free(struct speculative_tar *speculative_tar)
{
    tar_writer_free(&speculative_tar->tar_writer);
    object_writer_free(&speculative_tar->records);
    buffer_free(&speculative_tar->last);
}

/* A file is listed later, when its digest is known. */
static int add_member(void *context, const char *path, const struct tree_entry *entry,
                      struct error *err)
{
    struct speculative_tar *speculative_tar = context;
    if (entry->type != NODE_FILE)
        tar_list_member(&speculative_tar->listing, path, entry, err);
    return tar_writer_add(&speculative_tar->tar_writer, path, entry, err);
}

int speculative_tar_add(struct speculative_tar *speculative_tar, const struct change *change,
                        struct error *err)
{
    if (!speculative_tar || speculative_tar->spoiled)
        return 0;
    return tar_visit_members(change, &speculative_tar->last, add_member, speculative_tar, err);
}

int speculative_tar_add_file(struct speculative_tar *speculative_tar, struct store *store,
                             const struct change *change, int file, struct object *body,
                             struct error *err)
{
    if (!speculative_tar || speculative_tar->spoiled)
        return object_put_file(store, file, UINT64_MAX, body, err);

    struct sink tee = tar_writer_body(&speculative_tar->tar_writer);
    OWNED_WRITER writer = {store, .tee = &tee};
    struct sink sink = object_sink(&writer);
    if (speculative_tar_add(speculative_tar, change, err) < 0 ||
        io_drain(file, UINT64_MAX, &sink, err) < 0 || object_finish(&writer, body, err) < 0)
        return -1;
    struct tree_entry entry = *change->entry;
    entry.digest = body->digest;
    tar_list_member(&speculative_tar->listing, change->path, &entry, err);
    int fits = tar_writer_end_body(&speculative_tar->tar_writer, &body->digest, err);
    speculative_tar->spoiled = fits == 0;
    return fits < 0 ? -1 : 0;
}

int speculative_tar_store(struct speculative_tar *speculative_tar, const struct digest *before,
                          const struct digest *after, struct object *tar, struct error *err)
{
    struct store *store = speculative_tar->tar_writer.store;
    struct hasher listing;
    hasher_start(&listing);
    if (tar_visit_all(store, before, after, tar_list_member, &listing, err) < 0)
        return -1;
    struct digest actual = hasher_finish(&listing);
    struct digest foreseen = hasher_finish(&speculative_tar->listing);
    if (speculative_tar->spoiled || !digest_equal(&actual, &foreseen))
        return tar_store(store, before, after, tar, err);
    return tar_writer_finish(&speculative_tar->tar_writer, tar, err);
}
