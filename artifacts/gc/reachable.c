#include "artifacts/gc/reachable.h"

#include "artifacts/tree/tree.h"

/* Holds the state of one addition, which continues past damage and remembers the first damage that
 * it met. */
struct reachable_addition {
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

static int note_damage(struct reachable_addition *addition, const struct error *err)
{
    if (err->kind != ERROR_DAMAGED)
        return -1;
    if (!addition->damaged)
        addition->damage = *err;
    addition->damaged = true;
    addition->damaged_folders = addition->open_folders;
    return 0;
}

/* Content is read only once, but each addition must learn of the damage in it. The addition that
 * read the content may have been one that tolerates damage. */
static int recall_damage(struct reachable_addition *addition, const struct digest *digest,
                         struct error *err)
{
    if (!digest_set_has(&addition->reach->damaged, digest))
        return 0;
    content_damaged(digest, "part of it cannot be read", err);
    return note_damage(addition, err);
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

/* A long object's list of chunks is itself an object, so the loop follows the lists until one fits
 * in a single chunk. */
static int add_object(struct reachable_addition *addition, const struct digest *digest,
                      struct error *err)
{
    struct reachable *reach = addition->reach;
    struct composite row = {.parts = *digest};
    for (;;) {
        struct digest next = row.parts;
        int found = digest_set_add(&reach->objects, &next, err);
        if (found == 0)
            return recall_damage(addition, &next, err);
        if (found > 0)
            found = content_get_composite(reach->store, CONTENT_OBJECTS, &next, &row, err);
        if (found == 0)
            return 0;
        if ((found < 0 || add_chunks(reach, &row.parts, err) < 0) &&
            (note_damage(addition, err) < 0 || digest_set_add(&reach->damaged, digest, err) < 0))
            return -1;
        if (found < 0)
            return 0;
    }
}

static int add_tar(struct reachable_addition *addition, const struct digest *digest,
                   struct error *err)
{
    struct composite row;
    int found = digest_set_add(&addition->reach->tars, digest, err);
    if (found > 0)
        found = content_get_composite(addition->reach->store, CONTENT_TARS, digest, &row, err);
    return found < 0 ? note_damage(addition, err)
           : found   ? add_object(addition, &row.parts, err)
                     : 0;
}

static int enter_folder(void *context, const struct tree_entry *folder, struct tree *node,
                        struct error *err)
{
    struct reachable_addition *addition = context;
    if (digest_set_has(&addition->reach->folders, &folder->digest))
        return recall_damage(addition, &folder->digest, err);
    if (!addition->with_files && digest_set_has(&addition->reach->outlines, &folder->digest))
        return 0;
    if (add_object(addition, &folder->digest, err) < 0 ||
        tree_load(addition->reach->store, &folder->digest, node, err) < 0)
        return note_damage(addition, err);
    addition->open_folders++;
    return 1;
}

static int leave_folder(void *context, const struct tree_entry *folder, struct error *err)
{
    struct reachable_addition *addition = context;
    struct reachable *reach = addition->reach;
    if (addition->damaged_folders == addition->open_folders--) {
        addition->damaged_folders--;
        if (addition->with_files && digest_set_add(&reach->damaged, &folder->digest, err) < 0)
            return -1;
    }
    return digest_set_add(addition->with_files ? &reach->folders : &reach->outlines,
                          &folder->digest, err);
}

static int add_file(void *addition, const struct tree_entry *file, struct error *err)
{
    return file->type == NODE_FILE ? add_object(addition, &file->digest, err) : 0;
}

static int add(struct reachable_addition *addition, enum hold kind, const struct digest *digest,
               struct error *err)
{
    struct tree_walk walk = {.store = addition->reach->store,
                             .enter = enter_folder,
                             .visit = addition->with_files ? add_file : NULL,
                             .leave = leave_folder,
                             .context = addition};
    return kind == HOLD_TREE  ? tree_walk(&walk, NULL, digest, err)
           : kind == HOLD_TAR ? add_tar(addition, digest, err)
                              : add_object(addition, digest, err);
}

int reachable_add(struct reachable *reach, enum hold kind, const struct digest *digest,
                  struct error *err)
{
    struct reachable_addition addition = {.reach = reach, .with_files = true};
    if (add(&addition, kind, digest, err) < 0)
        return -1;
    if (addition.damaged)
        *err = addition.damage;
    return addition.damaged ? -1 : 0;
}

int reachable_add_tolerant(struct reachable *reach, enum hold kind, const struct digest *digest,
                           struct error *err)
{
    return add(&(struct reachable_addition){.reach = reach, .with_files = true}, kind, digest, err);
}

int reachable_add_nodes(struct reachable *reach, const struct digest *root, struct error *err)
{
    return add(&(struct reachable_addition){.reach = reach}, HOLD_TREE, root, err);
}

bool reachable_has(const struct reachable *reach, enum content_table table,
                   const struct digest *digest)
{
    return digest_set_has(table == CONTENT_TARS ? &reach->tars : &reach->objects, digest);
}
