#include "broker/upkeep/fsck_content.h"

#include <string.h>

#include "artifacts/gc/sweep.h"
#include "artifacts/image/catalog.h"
#include "artifacts/tar/artifact.h"
#include "base/os/dir.h"
#include "broker/channel/missing_content.h"

/* Of a file or a folder, in rising order of concern. */
enum condition {
    WHOLE,
    LACKING, /* by agreement */
    BROKEN,
};

void inventory_free(struct inventory *inventory)
{
    reachable_free(&inventory->read);
    digest_set_free(&inventory->whole);
    digest_set_free(&inventory->broken);
    buffer_free(&inventory->reasons);
    digest_set_free(&inventory->folders);
    digest_set_free(&inventory->remains);
    buffer_free(&inventory->path);
}

static int count_bytes(void *fsck, const void *data, size_t size, struct error *err)
{
    ((struct fsck *)fsck)->bytes += size;
    return 0;
}

static int read_once(struct inventory *inventory, enum hold kind, const struct digest *digest,
                     struct error *err)
{
    struct fsck *fsck = inventory->fsck;
    struct store *store = fsck->broker->store;
    struct digest key =
        kind == HOLD_TAR ? digest_pair(digest, digest) : *digest; /* a file may be a tar */
    ssize_t known = digest_set_find(&inventory->broken, &key);
    if (known >= 0)
        *err = ((struct error *)inventory->reasons.data)[known];
    if (known >= 0 || digest_set_has(&inventory->whole, &key))
        return known >= 0 ? -1 : 0;
    if (reachable_add_remains(&inventory->read, kind, digest, err) < 0)
        return -1;

    if ((kind == HOLD_TAR
             ? tar_read(store, digest, NULL, err)
             : object_read(store, digest, &(struct sink){count_bytes, fsck}, err)) == 0) {
        fsck->objects++;
        return digest_set_add(&inventory->whole, &key, err) < 0 ? -1 : 0;
    }
    if (err->kind != ERROR_DAMAGED || content_was_missing(err))
        return -1;
    known = digest_set_place(&inventory->broken, &key, &inventory->reasons, sizeof *err, err);
    if (known >= 0)
        ((struct error *)inventory->reasons.data)[known] = *err;
    return -1;
}

/* An image goes with its nodes, and may have been let go of since the check of it began. */
static bool image_is_gone(const struct inventory *inventory)
{
    const struct broker *broker = inventory->fsck->broker;
    const struct image *image = inventory->image;
    struct error ignored;
    return inventory->entry ? missing_content_is_pruned(broker, inventory->entry, &ignored) > 0
                            : catalog_has(broker->store, image->name, &image->tree, &ignored) == 0;
}

/* This and the next two return a condition, or -1. */
static int report(struct inventory *inventory, const struct digest *digest, struct error *err)
{
    if (content_was_missing(err) &&
        (inventory->in_omitted_folder || (inventory->image && image_is_gone(inventory))))
        return LACKING;
    struct problem problem = inventory->at;
    problem.path = buffer_text(&inventory->path);
    problem.digest = digest;
    return buffer_check(&inventory->path, err) < 0 || fsck_note(inventory->fsck, problem, err) < 0
               ? -1
               : BROKEN;
}

static int check_content(struct inventory *inventory, enum hold kind, const struct digest *digest,
                         struct error *err)
{
    if (read_once(inventory, kind, digest, err) == 0)
        return WHOLE;
    if (inventory->entry && content_was_missing(err) &&
        (inventory->pruned ||
         missing_content_excuse(inventory->fsck->broker, inventory->entry, digest, err) == 0))
        return LACKING;
    return report(inventory, digest, err);
}

static int check_folder(struct inventory *inventory, const struct digest *node, unsigned depth,
                        struct error *err)
{
    OWNED_TREE tree = {0};
    if (digest_set_has(&inventory->folders, node))
        return WHOLE;
    if (inventory->pruned && digest_set_has(&inventory->remains, node))
        return LACKING;
    if (depth > DIR_MAX_DEPTH + 1)
        return dir_too_large(err);
    if (read_once(inventory, HOLD_OBJECT, node, err) < 0 ||
        tree_load(inventory->read.store, node, &tree, err) < 0)
        return report(inventory, node, err);

    int worst = WHOLE;
    for (const struct tree_entry *item = tree.entries; item < tree.entries + tree.count; item++) {
        size_t mark = buffer_push_name(&inventory->path, item->name);
        int found =
            item->type == NODE_FOLDER ? check_folder(inventory, &item->digest, depth + 1, err)
            : item->type == NODE_FILE ? check_content(inventory, HOLD_OBJECT, &item->digest, err)
                                      : WHOLE;
        if (found < 0)
            return -1;
        buffer_truncate(&inventory->path, mark);
        worst = found > worst ? found : worst;
    }
    if (worst != BROKEN &&
        digest_set_add(worst == WHOLE ? &inventory->folders : &inventory->remains, node, err) < 0)
        return -1;
    return worst;
}

static int check_part(struct inventory *inventory, const char *name, enum hold kind,
                      const struct digest *digest, struct error *err)
{
    buffer_truncate(&inventory->path, 0);
    buffer_printf(&inventory->path, "%s", name);
    int found = kind == HOLD_TREE ? check_folder(inventory, digest, 0, err)
                                  : check_content(inventory, kind, digest, err);
    return found < 0 ? -1 : 0;
}

static int check_named(void *context, const struct entry_content *content, struct error *err)
{
    struct inventory *inventory = context;
    const struct entry *entry = inventory->entry;
    if (content->part == PART_RECORDS)
        inventory->entry = NULL; /* no prune or bundle excuses the absence of a record */
    inventory->in_omitted_folder =
        content->is_folder && trust_omits(inventory->fsck->broker->trust, entry, &content->digest);
    int result = check_part(inventory, content->name, content->is_folder ? HOLD_TREE : HOLD_OBJECT,
                            &content->digest, err);
    inventory->in_omitted_folder = false;
    inventory->entry = entry;
    return result;
}

static int check_image(struct inventory *inventory, const struct image *image, struct error *err)
{
    inventory->image = image;
    buffer_truncate(&inventory->path, 0);
    buffer_printf(&inventory->path, "%s:", image->name);
    int found = check_folder(inventory, &image->tree, 0, err);
    inventory->image = NULL;
    return found < 0 ? -1 : 0;
}

static int check_image_of(struct inventory *inventory, const struct entry *run, struct error *err)
{
    struct image image = {0};
    bool has_image = !inventory->pruned && !run->imported &&
                     image_from_resource(run->image, &image) && image.has_tree;
    return has_image ? check_image(inventory, &image, err) : 0;
}

int inventory_check_entry(struct inventory *inventory, const struct entry *entry, struct error *err)
{
    /* Damage to its prune is reported with its receipt. */
    int pruned = missing_content_is_pruned(inventory->fsck->broker, entry, err);
    if (pruned < 0 && err->kind != ERROR_DAMAGED)
        return -1;
    inventory->at =
        (struct problem){"content", entry->self.id,
                         .channel = entry->channel[0] && !entry->imported ? entry->channel : NULL};
    inventory->entry = entry;
    inventory->pruned = pruned > 0;
    inventory->fsck->pruned += pruned > 0;
    if (entry_visit_content(entry, check_named, inventory, err) < 0 ||
        (!entry_link_is_set(&entry->parent) &&
         check_part(inventory, "first state", HOLD_TREE, &entry->parent_state, err) < 0) ||
        check_part(inventory, "/outbox", HOLD_TREE, &entry->state, err) < 0 ||
        check_part(inventory, "artifact", HOLD_TAR, &entry->artifact, err) < 0)
        return -1;
    return entry->kind == ENTRY_RUN ? check_image_of(inventory, entry, err) : 0;
}

int inventory_check_image(struct inventory *inventory, const struct image *image, struct error *err)
{
    inventory->at = (struct problem){.kind = "image"};
    inventory->entry = NULL;
    inventory->pruned = false;
    return check_image(inventory, image, err);
}

int inventory_check_rest(struct inventory *inventory, struct error *err)
{
    OWNED_SWEEP sweep = {.reach = &inventory->read};
    int more;
    while ((more = sweep_next(&sweep, err)) > 0) {
        enum hold kind = sweep.table == CONTENT_TARS ? HOLD_TAR : HOLD_OBJECT;
        BUFFER_EACH (const struct stray, stray, &sweep.batch)
            if (read_once(inventory, kind, &stray->digest, err) < 0 && !content_was_missing(err) &&
                fsck_note(inventory->fsck, (struct problem){"unused", .digest = &stray->digest},
                          err) < 0)
                return -1;
    }
    return more < 0 ? fsck_note(inventory->fsck, (struct problem){.kind = "database"}, err) : 0;
}
