#include "broker/upkeep/fsck_content.h"

#include <string.h>

#include "artifacts/gc/sweep.h"
#include "artifacts/image/catalog.h"
#include "artifacts/tar/artifact.h"
#include "broker/channel/missing_content.h"

void inventory_free(struct inventory *inventory)
{
    reachable_free(&inventory->read);
    digest_set_free(&inventory->whole);
    digest_set_free(&inventory->broken);
    buffer_free(&inventory->reasons);
    digest_set_free(&inventory->folders);
    digest_set_free(&inventory->remains);
    buffer_free(&inventory->position.path);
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

/* Tells whether content may be absent even as far as its tree nodes. That is so for an image that
 * has been released since its check began, and for an attached folder that a bundle omitted. */
static bool may_lack_nodes(const struct inventory *inventory)
{
    const struct broker *broker = inventory->fsck->broker;
    const struct entry_content *content = inventory->content;
    struct error ignored;
    if (content->role != ROLE_IMAGE)
        return content->role == ROLE_ATTACHMENT && content->kind == HOLD_TREE &&
               trust_omits(broker->trust, inventory->entry, &content->digest);
    return inventory->entry
               ? missing_content_is_pruned(broker, inventory->entry, &ignored) > 0
               : catalog_has(broker->store, content->name, &content->digest, &ignored) == 0;
}

static int note_condition(struct inventory *inventory, enum content_condition condition)
{
    enum content_condition *worst = &inventory->worst[inventory->position.depth];
    *worst = condition > *worst ? condition : *worst;
    return 0;
}

/* Reports the failure to read `digest`. Returns 0 if the check can go on. */
static int report(struct inventory *inventory, const struct digest *digest, struct error *err)
{
    if (content_was_missing(err) && may_lack_nodes(inventory))
        return note_condition(inventory, CONTENT_EXCUSED);
    const struct entry_content *content = inventory->content;
    OWNED_BUFFER path = {0};
    buffer_printf(&path, "%s%s%s",
                  content->role == ROLE_PARENT_STATE ? "first state" : content->name,
                  content->role == ROLE_IMAGE ? ":" : "", buffer_text(&inventory->position.path));
    struct problem problem = inventory->at;
    problem.path = buffer_text(&path);
    problem.digest = digest;
    if (buffer_check(&path, err) < 0 || fsck_note(inventory->fsck, problem, err) < 0)
        return -1;
    return note_condition(inventory, CONTENT_BROKEN);
}

static int check_leaf(struct inventory *inventory, enum hold kind, const struct digest *digest,
                      struct error *err)
{
    if (read_once(inventory, kind, digest, err) == 0)
        return 0;
    /* No prune or bundle excuses the absence of a record. */
    if (inventory->entry && inventory->content->part != PART_RECORDS && content_was_missing(err) &&
        (inventory->pruned ||
         missing_content_excuse(inventory->fsck->broker, inventory->entry, digest, err) == 0))
        return note_condition(inventory, CONTENT_EXCUSED);
    return report(inventory, digest, err);
}

static int check_file(void *inventory, const struct tree_entry *file, struct error *err)
{
    return file->type == NODE_FILE ? check_leaf(inventory, HOLD_OBJECT, &file->digest, err) : 0;
}

static int enter_folder(void *context, const struct tree_entry *folder, struct tree *node,
                        struct error *err)
{
    struct inventory *inventory = context;
    if (digest_set_has(&inventory->folders, &folder->digest))
        return 0;
    if (inventory->pruned && digest_set_has(&inventory->remains, &folder->digest))
        return note_condition(inventory, CONTENT_EXCUSED);
    if (read_once(inventory, HOLD_OBJECT, &folder->digest, err) < 0 ||
        tree_load(inventory->read.store, &folder->digest, node, err) < 0)
        return report(inventory, &folder->digest, err);
    inventory->worst[inventory->position.depth + 1] = CONTENT_WHOLE;
    return 1;
}

static int leave_folder(void *context, const struct tree_entry *folder, struct error *err)
{
    struct inventory *inventory = context;
    enum content_condition worst = inventory->worst[inventory->position.depth + 1];
    struct digest_set *done = worst == CONTENT_WHOLE ? &inventory->folders : &inventory->remains;
    if (worst != CONTENT_BROKEN && digest_set_add(done, &folder->digest, err) < 0)
        return -1;
    return note_condition(inventory, worst);
}

static int check_content(void *context, const struct entry_content *content, struct error *err)
{
    struct inventory *inventory = context;
    struct tree_walk walk = {.store = inventory->read.store,
                             .enter = enter_folder,
                             .visit = check_file,
                             .leave = leave_folder,
                             .context = inventory,
                             .position = &inventory->position};
    inventory->content = content;
    buffer_truncate(&inventory->position.path, 0);
    return content->kind == HOLD_TREE ? tree_walk(&walk, NULL, &content->digest, err)
                                      : check_leaf(inventory, content->kind, &content->digest, err);
}

int inventory_check_entry(struct inventory *inventory, const struct entry *entry, struct error *err)
{
    /* Damage to the entry's prune is reported with the entry's receipt. */
    int pruned = missing_content_is_pruned(inventory->fsck->broker, entry, err);
    if (pruned < 0 && err->kind != ERROR_DAMAGED)
        return -1;
    inventory->at =
        (struct problem){.kind = "content",
                         .id = entry->self.id,
                         .channel = entry->channel[0] && !entry->imported ? entry->channel : NULL};
    inventory->entry = entry;
    inventory->pruned = pruned > 0;
    inventory->fsck->pruned += pruned > 0;
    /* A parent's state is checked with the parent, and a pruned run no longer needs its image. */
    unsigned skipped = (entry_link_is_set(&entry->parent) ? ROLE_PARENT_STATE : 0) |
                       (inventory->pruned ? ROLE_IMAGE : 0);
    if (entry_visit_references(entry, ROLE_ATTACHMENT, check_content, inventory, err) < 0)
        return -1;
    return entry_visit_references(entry, ~(ROLE_ATTACHMENT | skipped), check_content, inventory,
                                  err);
}

int inventory_check_image(struct inventory *inventory, const struct image *image, struct error *err)
{
    inventory->at = (struct problem){.kind = "image"};
    inventory->entry = NULL;
    inventory->pruned = false;
    struct entry_content tree = {
        .role = ROLE_IMAGE, .name = image->name, .kind = HOLD_TREE, .digest = image->tree};
    return check_content(inventory, &tree, err);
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
