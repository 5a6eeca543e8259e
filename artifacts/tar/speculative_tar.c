#include "artifacts/tar/speculative_tar.h"

void forecast_start(struct forecast *forecast, struct store *store)
{
    *forecast =
        (struct forecast){{.store = store}, .packer = {store, .records = &forecast->records}};
    packer_start(&forecast->packer);
    hasher_start(&forecast->listing);
}

void forecast_free(struct forecast *forecast)
{
    packer_free(&forecast->packer);
    object_writer_free(&forecast->records);
    buffer_free(&forecast->last);
}

/* A file is listed later, when its digest is known. */
static int add_member(void *context, const char *path, const struct tree_entry *entry,
                      struct error *err)
{
    struct forecast *forecast = context;
    if (entry->type != NODE_FILE)
        tar_list_member(&forecast->listing, path, entry, err);
    return packer_add(&forecast->packer, path, entry, err);
}

int forecast_add(struct forecast *forecast, const struct change *change, struct error *err)
{
    if (!forecast || forecast->spoiled)
        return 0;
    return tar_visit_members(change, &forecast->last, add_member, forecast, err);
}

int forecast_add_file(struct forecast *forecast, struct store *store, const struct change *change,
                      int file, struct object *body, struct error *err)
{
    if (!forecast || forecast->spoiled)
        return object_put_file(store, file, UINT64_MAX, body, err);

    struct sink tee = packer_body(&forecast->packer);
    OWNED_WRITER writer = {store, .tee = &tee};
    struct sink sink = object_sink(&writer);
    if (forecast_add(forecast, change, err) < 0 || io_drain(file, UINT64_MAX, &sink, err) < 0 ||
        object_finish(&writer, body, err) < 0)
        return -1;
    struct tree_entry entry = *change->entry;
    entry.digest = body->digest;
    tar_list_member(&forecast->listing, change->path, &entry, err);
    int fits = packer_end_body(&forecast->packer, &body->digest, err);
    forecast->spoiled = fits == 0;
    return fits < 0 ? -1 : 0;
}

int forecast_store(struct forecast *forecast, const struct digest *before,
                   const struct digest *after, struct object *tar, struct error *err)
{
    struct store *store = forecast->packer.store;
    struct hasher listing;
    hasher_start(&listing);
    if (tar_visit_all(store, before, after, tar_list_member, &listing, err) < 0)
        return -1;
    struct digest actual = hasher_finish(&listing);
    struct digest foreseen = hasher_finish(&forecast->listing);
    if (forecast->spoiled || !digest_equal(&actual, &foreseen))
        return tar_store(store, before, after, tar, err);
    return packer_finish(&forecast->packer, tar, err);
}
