#include "artifacts/gc/reachable.h"

#include "artifacts/tree/tree.h"

/* One addition, which goes on past damage and keeps the first that it met. */
struct search {
    struct reachable *reach;
    bool with_files;
    bool damaged;
    struct error damage;
    unsigned open_folders;    /* how many folders the walk is inside */
    unsigned damaged_folders; /* how many of the open folders, from the root, contain damage */
};

void reachable_free(struct reachable *reach)
{
    digest_set_free(&reach->objects);
    digest_set_free(&reach->tars);
    digest_set_free(&reach->folders);
    digest_set_free(&reach->outlines);
    digest_set_free(&reach->damaged);
}

static int go_past(struct search *search, const struct error *err)
{
    if (err->kind != ERROR_DAMAGED)
        return -1;
    if (!search->damaged)
        search->damage = *err;
    search->damaged = true;
    search->damaged_folders = search->open_folders;
    return 0;
}

/* Content is read only once, but each addition must learn of the damage in it. The addition that
 * read the content may have been one that tolerates damage. */
static int recall_damage(struct search *search, const struct digest *digest, struct error *err)
{
    if (!digest_set_has(&search->reach->damaged, digest))
        return 0;
    content_damaged(digest, "part of it cannot be read", err);
    return go_past(search, err);
}

static int add_chunks(struct reachable *reach, const struct digest *list, struct error *err)
{
    OWNED_READER *reader = NULL;
    struct digest chunk;
    int more = object_open(reach->store, list, &reader, err) < 0 ? -1 : 1;
    while (more > 0 && (more = object_take(reader, &chunk, sizeof chunk, err)) > 0)
        if (digest_set_add(&reach->objects, &chunk, err) < 0)
            return -1;
    return more;
}

/* A long object's list is an object too, so this follows them until one fits a chunk. */
static int add_object(struct search *search, const struct digest *digest, struct error *err)
{
    struct reachable *reach = search->reach;
    struct composite row = {.parts = *digest};
    for (;;) {
        struct digest next = row.parts;
        int found = digest_set_add(&reach->objects, &next, err);
        if (found == 0)
            return recall_damage(search, &next, err);
        if (found > 0)
            found = content_get_composite(reach->store, CONTENT_OBJECTS, &next, &row, err);
        if (found == 0)
            return 0;
        if ((found < 0 || add_chunks(reach, &row.parts, err) < 0) &&
            (go_past(search, err) < 0 || digest_set_add(&reach->damaged, digest, err) < 0))
            return -1;
        if (found < 0)
            return 0;
    }
}

static int add_tar(struct search *search, const struct digest *digest, struct error *err)
{
    struct composite row;
    int found = digest_set_add(&search->reach->tars, digest, err);
    if (found > 0)
        found = content_get_composite(search->reach->store, CONTENT_TARS, digest, &row, err);
    return found < 0 ? go_past(search, err) : found ? add_object(search, &row.parts, err) : 0;
}

static int enter_folder(void *context, const struct tree_entry *folder, struct tree *node,
                        struct error *err)
{
    struct search *search = context;
    if (digest_set_has(&search->reach->folders, &folder->digest))
        return recall_damage(search, &folder->digest, err);
    if (!search->with_files && digest_set_has(&search->reach->outlines, &folder->digest))
        return 0;
    if (add_object(search, &folder->digest, err) < 0 ||
        tree_load(search->reach->store, &folder->digest, node, err) < 0)
        return go_past(search, err);
    search->open_folders++;
    return 1;
}

static int leave_folder(void *context, const struct tree_entry *folder, struct error *err)
{
    struct search *search = context;
    struct reachable *reach = search->reach;
    if (search->damaged_folders == search->open_folders--) {
        search->damaged_folders--;
        if (search->with_files && digest_set_add(&reach->damaged, &folder->digest, err) < 0)
            return -1;
    }
    return digest_set_add(search->with_files ? &reach->folders : &reach->outlines, &folder->digest,
                          err);
}

static int add_file(void *search, const struct tree_entry *file, struct error *err)
{
    return file->type == NODE_FILE ? add_object(search, &file->digest, err) : 0;
}

static int add(struct search *search, enum hold kind, const struct digest *digest,
               struct error *err)
{
    struct tree_walk walk = {.store = search->reach->store,
                             .enter = enter_folder,
                             .visit = search->with_files ? add_file : NULL,
                             .leave = leave_folder,
                             .context = search};
    return kind == HOLD_TREE  ? tree_walk(&walk, NULL, digest, err)
           : kind == HOLD_TAR ? add_tar(search, digest, err)
                              : add_object(search, digest, err);
}

int reachable_add(struct reachable *reach, enum hold kind, const struct digest *digest,
                  struct error *err)
{
    struct search search = {reach, .with_files = true};
    if (add(&search, kind, digest, err) < 0)
        return -1;
    if (search.damaged)
        *err = search.damage;
    return search.damaged ? -1 : 0;
}

int reachable_add_remains(struct reachable *reach, enum hold kind, const struct digest *digest,
                          struct error *err)
{
    return add(&(struct search){reach, .with_files = true}, kind, digest, err);
}

int reachable_add_outline(struct reachable *reach, const struct digest *root, struct error *err)
{
    return add(&(struct search){.reach = reach}, HOLD_TREE, root, err);
}

bool reachable_has(const struct reachable *reach, enum content_table table,
                   const struct digest *digest)
{
    return digest_set_has(table == CONTENT_TARS ? &reach->tars : &reach->objects, digest);
}
