#include "artifacts/tar/artifact.h"

#include <string.h>

#include "artifacts/store/content.h"
#include "artifacts/tar/tar_writer.h"

static int name_member(struct buffer *last, const char *path, size_t size,
                       const struct tree_entry *entry, struct error *err)
{
    buffer_truncate(last, 0);
    buffer_append(last, path, size);
    if (entry->type == NODE_FOLDER)
        buffer_append(last, "/", 1);
    return buffer_check(last, err);
}

int artifact_visit_members(const struct change *change, struct buffer *last,
                           artifact_member_visitor *visit, void *context, struct error *err)
{
    if (change->kind == CHANGE_DELETED)
        return 0;
    /* Changes come sorted, so a parent is already in the tar exactly if it is a prefix of the last
     * path. */
    size_t end = 0;
    for (size_t i = 0; i < change->depth; i++) {
        const struct tree_entry *parent = change->parents[i];
        end += strlen(parent->name) + 1;
        if (strncmp(buffer_text(last), change->path, end) != 0 &&
            (name_member(last, change->path, end - 1, parent, err) < 0 ||
             visit(context, last->data, parent, err) < 0))
            return -1;
    }
    if (name_member(last, change->path, strlen(change->path), change->entry, err) < 0)
        return -1;
    return visit(context, last->data, change->entry, err);
}

struct member_walk {
    artifact_member_visitor *visit;
    void *context;
    struct buffer last;
};

static int visit_change(void *context, const struct change *change, struct error *err)
{
    struct member_walk *walk = context;
    return artifact_visit_members(change, &walk->last, walk->visit, walk->context, err);
}

int artifact_visit_all(struct store *store, const struct digest *before, const struct digest *after,
                       artifact_member_visitor *visit, void *context, struct error *err)
{
    struct member_walk walk = {.visit = visit, .context = context};
    int result = diff_states(store, before, after, visit_change, &walk, err);
    buffer_free(&walk.last);
    return result;
}

static int pack_body(struct tar_writer *writer, const struct digest *body, struct error *err)
{
    struct sink sink = tar_writer_body(writer);
    int fits = object_read(writer->store, body, &sink, err) < 0
                   ? -1
                   : tar_writer_end_body(writer, body, err);
    return fits != 0 ? fits : content_damaged(body, "its size is not the one in the state", err);
}

static int pack_member(void *writer, const char *path, const struct tree_entry *entry,
                       struct error *err)
{
    if (tar_writer_add(writer, path, entry, err) < 0)
        return -1;
    return entry->size > 0 && pack_body(writer, &entry->digest, err) < 0
               ? error_wrap(err, "%s", path)
               : 0;
}

static int pack(struct tar_writer *writer, const struct digest *before, const struct digest *after,
                struct object *tar, struct error *err)
{
    tar_writer_start(writer);
    if (artifact_visit_all(writer->store, before, after, pack_member, writer, err) < 0)
        return -1;
    return tar_writer_finish(writer, tar, err);
}

int artifact_stream(struct store *store, const struct digest *before, const struct digest *after,
                    const struct sink *to, struct error *err)
{
    OWNED_TAR_WRITER writer = {.store = store, .to = to};
    return pack(&writer, before, after, &(struct object){0}, err);
}

int artifact_store(struct store *store, const struct digest *before, const struct digest *after,
                   struct object *tar, struct error *err)
{
    OWNED_WRITER records = {.store = store};
    OWNED_TAR_WRITER writer = {.store = store, .records = &records};
    return pack(&writer, before, after, tar, err);
}
