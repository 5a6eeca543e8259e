#include "broker/upkeep/fsck_content.h"

#include "artifacts/gc/sweep.h"
#include "artifacts/image/catalog.h"
#include "artifacts/tar/artifact.h"
#include "broker/channel/missing_content.h"

void fsck_content_free(struct fsck_content *check)
{
    reachable_free(&check->read);
    digest_set_free(&check->whole);
    digest_set_free(&check->broken);
    buffer_free(&check->reasons);
    digest_set_free(&check->folders);
    digest_set_free(&check->remains);
    buffer_free(&check->position.path);
}

static int count_bytes(void *fsck, const void *data, size_t size, struct error *err)
{
    ((struct fsck *)fsck)->bytes += size;
    return 0;
}

static int read_once(struct fsck_content *check, enum hold kind, const struct digest *digest,
                     struct error *err)
{
    struct fsck *fsck = check->fsck;
    struct store *store = fsck->broker->store;
    /* A file may have the same digest as a tar, so a tar gets a different key. */
    struct digest key = kind == HOLD_TAR ? digest_pair(digest, digest) : *digest;
    ssize_t known = digest_set_find(&check->broken, &key);
    if (known >= 0)
        *err = ((struct error *)check->reasons.data)[known];
    if (known >= 0 || digest_set_has(&check->whole, &key))
        return known >= 0 ? -1 : 0;
    if (reachable_add_tolerant(&check->read, kind, digest, err) < 0)
        return -1;

    if ((kind == HOLD_TAR
             ? artifact_read(store, digest, NULL, err)
             : object_read(store, digest, &(struct sink){count_bytes, fsck}, err)) == 0) {
        fsck->objects++;
        return digest_set_add(&check->whole, &key, err) < 0 ? -1 : 0;
    }
    if (err->kind != ERROR_DAMAGED || content_was_missing(err))
        return -1;
    known = digest_set_find_or_add(&check->broken, &key, &check->reasons, sizeof *err, err);
    if (known >= 0)
        ((struct error *)check->reasons.data)[known] = *err;
    return -1;
}

/* Tells whether content may be absent even as far as its tree nodes. That is so for an image that
 * has been released since its check began, and for an attached folder that a bundle omitted. */
static bool may_lack_nodes(const struct fsck_content *check)
{
    const struct broker *broker = check->fsck->broker;
    const struct entry_content *content = check->content;
    struct error ignored;
    if (content->role != ROLE_IMAGE)
        return content->role == ROLE_ATTACHMENT && content->kind == HOLD_TREE &&
               trust_omits(broker->trust, check->entry, &content->digest);
    return check->entry
               ? missing_content_is_pruned(broker, check->entry, &ignored) > 0
               : catalog_has(broker->store, content->name, &content->digest, &ignored) == 0;
}

static int note_condition(struct fsck_content *check, enum content_condition condition)
{
    enum content_condition *worst = &check->worst[check->position.depth];
    *worst = condition > *worst ? condition : *worst;
    return 0;
}

/* Reports the failure to read `digest`. Returns 0 if the check can go on. */
static int report(struct fsck_content *check, const struct digest *digest, struct error *err)
{
    if (content_was_missing(err) && may_lack_nodes(check))
        return note_condition(check, CONTENT_EXCUSED);
    const struct entry_content *content = check->content;
    OWNED_BUFFER path = {0};
    buffer_printf(&path, "%s%s%s",
                  content->role == ROLE_PARENT_STATE ? "first state" : content->name,
                  content->role == ROLE_IMAGE ? ":" : "", buffer_text(&check->position.path));
    struct fsck_problem problem = check->at;
    problem.path = buffer_text(&path);
    problem.digest = digest;
    if (buffer_check(&path, err) < 0 || fsck_note(check->fsck, problem, err) < 0)
        return -1;
    return note_condition(check, CONTENT_BROKEN);
}

static int check_leaf(struct fsck_content *check, enum hold kind, const struct digest *digest,
                      struct error *err)
{
    if (read_once(check, kind, digest, err) == 0)
        return 0;
    /* No prune or bundle excuses the absence of a record. */
    if (check->entry && check->content->part != PART_RECORDS && content_was_missing(err) &&
        (check->pruned ||
         missing_content_tolerate(check->fsck->broker, check->entry, digest, err) == 0))
        return note_condition(check, CONTENT_EXCUSED);
    return report(check, digest, err);
}

static int check_file(void *check, const struct tree_entry *file, struct error *err)
{
    return file->type == NODE_FILE ? check_leaf(check, HOLD_OBJECT, &file->digest, err) : 0;
}

static int enter_folder(void *context, const struct tree_entry *folder, struct tree *node,
                        struct error *err)
{
    struct fsck_content *check = context;
    if (digest_set_has(&check->folders, &folder->digest))
        return 0;
    if (check->pruned && digest_set_has(&check->remains, &folder->digest))
        return note_condition(check, CONTENT_EXCUSED);
    if (read_once(check, HOLD_OBJECT, &folder->digest, err) < 0 ||
        tree_load(check->read.store, &folder->digest, node, err) < 0)
        return report(check, &folder->digest, err);
    check->worst[check->position.depth + 1] = CONTENT_WHOLE;
    return 1;
}

static int leave_folder(void *context, const struct tree_entry *folder, struct error *err)
{
    struct fsck_content *check = context;
    enum content_condition worst = check->worst[check->position.depth + 1];
    struct digest_set *done = worst == CONTENT_WHOLE ? &check->folders : &check->remains;
    if (worst != CONTENT_BROKEN && digest_set_add(done, &folder->digest, err) < 0)
        return -1;
    return note_condition(check, worst);
}

static int check_content(void *context, const struct entry_content *content, struct error *err)
{
    struct fsck_content *check = context;
    struct tree_walk walk = {.store = check->read.store,
                             .enter = enter_folder,
                             .visit = check_file,
                             .leave = leave_folder,
                             .context = check,
                             .position = &check->position};
    check->content = content;
    buffer_truncate(&check->position.path, 0);
    return content->kind == HOLD_TREE ? tree_walk(&walk, NULL, &content->digest, err)
                                      : check_leaf(check, content->kind, &content->digest, err);
}

int fsck_content_check_entry(struct fsck_content *check, const struct entry *entry,
                             struct fsck_problem at, struct error *err)
{
    /* Damage to the entry's prune is reported with the entry's receipt. */
    int pruned = missing_content_is_pruned(check->fsck->broker, entry, err);
    if (pruned < 0 && err->kind != ERROR_DAMAGED)
        return -1;
    check->at = at;
    check->at.kind = "content";
    check->entry = entry;
    check->pruned = pruned > 0;
    check->fsck->pruned += pruned > 0;
    /* A parent's state is checked with the parent, and a pruned run no longer needs its image. */
    unsigned skipped = (entry_link_is_set(&entry->parent) ? ROLE_PARENT_STATE : 0) |
                       (check->pruned ? ROLE_IMAGE : 0);
    if (entry_visit_references(entry, ROLE_ATTACHMENT, check_content, check, err) < 0)
        return -1;
    return entry_visit_references(entry, ~(ROLE_ATTACHMENT | skipped), check_content, check, err);
}

int fsck_content_check_image(struct fsck_content *check, const struct image *image,
                             struct error *err)
{
    check->at = (struct fsck_problem){.kind = "image"};
    check->entry = NULL;
    check->pruned = false;
    struct entry_content tree = {
        .role = ROLE_IMAGE, .name = image->name, .kind = HOLD_TREE, .digest = image->tree};
    return check_content(check, &tree, err);
}

int fsck_content_check_unused(struct fsck_content *check, struct error *err)
{
    OWNED_SWEEP sweep = {.reach = &check->read};
    int more;
    while ((more = sweep_next(&sweep, err)) > 0) {
        enum hold kind = sweep.table == CONTENT_TARS ? HOLD_TAR : HOLD_OBJECT;
        BUFFER_EACH (const struct unreachable_row, unreachable, &sweep.batch)
            if (read_once(check, kind, &unreachable->digest, err) < 0 &&
                !content_was_missing(err) &&
                fsck_note(check->fsck,
                          (struct fsck_problem){.kind = "unused", .digest = &unreachable->digest},
                          err) < 0)
                return -1;
    }
    return more < 0 ? fsck_note(check->fsck, (struct fsck_problem){.kind = "database"}, err) : 0;
}
