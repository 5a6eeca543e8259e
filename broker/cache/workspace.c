#include "broker/cache/workspace.h"

#include <fcntl.h>
#include <stdio.h>

#include "artifacts/receipt/state_tree.h"
#include "artifacts/worktree/checkout.h"
#include "broker/cache/eviction.h"
#include "broker/cache/root_layer.h"
#include "broker/core/cache_folder.h"

static const struct {
    const char *folder;
    /* This is added to the channel's name before the name is hashed. No channel has a colon. */
    const char *cache_suffix;
    const char *subject; /* how a message names the tree */
} trees[STATE_TREE_COUNT] = {
    [STATE_OUTBOX] = {WORKSPACE_OUTBOX_NAME, "", "the outbox"},
    [STATE_HOME] = {WORKSPACE_HOME_NAME, ":home", "home"},
    [STATE_ROOT] = {WORKSPACE_ROOT_NAME, ":root", "the changes to the image"},
};

const char *workspace_tree_folder(enum state_tree tree)
{
    return trees[tree].folder;
}

static struct digest_text name_in_cache(const struct workspace *workspace, enum state_tree tree)
{
    /* The same home is made of other files when it is a layer. */
    bool is_layer = tree == STATE_HOME && workspace->trees[tree].image.present;
    char key[CHANNEL_MAX + sizeof ":home:layer"];
    snprintf(key, sizeof key, "%s%s%s", workspace->channel, trees[tree].cache_suffix,
             is_layer ? ":layer" : "");
    struct digest digest = digest_of_text(key);
    return digest_hex(&digest);
}

/* Returns -1 if the workspace has no channel. */
static int open_cache(const struct workspace *workspace)
{
    return workspace->channel[0] ? cache_open(workspace->broker, CACHE_CHANNELS, &(struct error){0})
                                 : -1;
}

/* An empty folder is quicker to make than to keep in the cache. */
static bool has_files(struct optional_digest tree)
{
    return tree.present && !tree_is_empty(&tree.digest);
}

/* Opens a folder, and makes it if it is absent. The folder's owner, mode, attributes and times are
 * reset, whatever the umask, the parent's ACL or an earlier run did to them. */
static int open_as_new(int parent, const char *name, mode_t mode, uid_t owner)
{
    struct stat status;
    if (mkdirat(parent, name, 0700) < 0 && errno != EEXIST)
        return -1;
    OWNED_FD dir = dir_open_forced(parent, name, S_IRWXU, &status);
    if (dir < 0 || dir_drop_attributes(dir) < 0 || fchown(dir, owner, owner) < 0 ||
        fchmod(dir, mode) < 0 || futimens(dir, NULL) < 0)
        return -1;
    return fd_take(&dir);
}

static int make_folders(struct workspace *workspace, int runs)
{
    uid_t owner = engine_host_id();
    workspace->dir = open_as_new(runs, workspace->id, 0711, (uid_t)-1);
    if (workspace->dir < 0)
        return -1;
    workspace->volume = open_as_new(workspace->dir, WORKSPACE_VOLUME, 0711, (uid_t)-1);
    if (workspace->volume < 0)
        return -1;
    static const char *const folders[] = {WORKSPACE_TMP, WORKSPACE_VAR_TMP, WORKSPACE_SHM,
                                          WORKSPACE_INBOX};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        OWNED_FD folder = open_as_new(workspace->dir, folders[i], 0755, owner);
        if (folder < 0)
            return -1;
    }
    return 0;
}

static int cannot_make(const struct workspace *workspace, struct error *err)
{
    if (geteuid() == 0 && (errno == EINVAL || errno == EPERM))
        return error_set(err, ERROR_REFUSED,
                         "root here cannot hand files to the unprivileged id %u, and code never "
                         "runs as root; run as an ordinary user",
                         engine_host_id());
    return error_errno(err, errno, "cannot make a workspace in %s/cache",
                       store_path(workspace->broker->store));
}

int workspace_create(struct workspace *workspace, const struct broker *broker, const char *id,
                     const char *channel, struct error *err)
{
    *workspace =
        (struct workspace){.broker = broker, .id = id, .channel = channel, .dir = -1, .volume = -1};
    buffer_printf(&workspace->path, "%s/cache/" CACHE_RUNS "/%s", store_path(broker->store), id);
    OWNED_FD runs = cache_open(broker, CACHE_RUNS, err);
    if (runs < 0 || buffer_check(&workspace->path, err) < 0)
        return -1;
    return make_folders(workspace, runs) < 0 ? cannot_make(workspace, err) : 0;
}

int workspace_fill_inbox(struct workspace *workspace, const struct digest *inbox, struct error *err)
{
    struct checkout checkout = {.store = workspace->broker->store, .owner = engine_host_id()};
    OWNED_FD dir = dir_open(workspace->dir, WORKSPACE_INBOX);
    if (checkout_tree(&checkout, inbox, dir, err) < 0)
        return error_wrap(err, "preparing the inbox");
    return 0;
}

/* Moves the channel's cached copy of the tree into the volume, and loads its stat cache. */
static void claim_cached(const struct workspace *workspace, enum state_tree tree,
                         struct stat_cache *index)
{
    OWNED_FD cache = open_cache(workspace);
    if (cache < 0)
        return;
    struct digest_text name = name_in_cache(workspace, tree);
    struct cache_name index_name = cache_name(name.text, CACHE_INDEX_ENDING);
    OWNED_FD cached = dir_open_forced(cache, name.text, S_IRWXU, &(struct stat){0});
    if (cached >= 0 && renameat(cache, name.text, workspace->volume, trees[tree].folder) == 0)
        stat_cache_load(index, cache, index_name.text);
    dir_remove(cache, index_name.text);
}

int workspace_add_tree(struct workspace *workspace, enum state_tree tree, enum tree_access access,
                       struct optional_digest base, struct error *err)
{
    struct working_copy *copy = &workspace->trees[tree];
    OWNED_STAT_CACHE known = {0};
    *copy = (struct working_copy){.access = access, .base = base, .image = copy->image};
    if (has_files(base))
        claim_cached(workspace, tree, &known);
    OWNED_FD dir = open_as_new(workspace->volume, trees[tree].folder, 0755, engine_host_id());
    if (dir < 0)
        return cannot_make(workspace, err);
    if (!has_files(base))
        return 0;
    struct checkout checkout = {.store = workspace->broker->store,
                                .owner = engine_host_id(),
                                .known = &known,
                                .seen = &copy->index,
                                .is_layer = tree == STATE_ROOT || copy->image.present,
                                .allows_mark_names = tree == STATE_HOME};
    if (checkout_tree(&checkout, &base.digest, dir, err) < 0) {
        if (tree == STATE_HOME && err->kind == ERROR_DAMAGED)
            error_record_advice(err, "a run with --no-home does not need it");
        return error_wrap(err, "restoring %s", trees[tree].subject);
    }
    copy->usage = checkout.usage;
    stat_cache_finish(&copy->index, workspace->dir);
    return 0;
}

int workspace_add_root(struct workspace *workspace, enum tree_access access,
                       const struct digest *image, struct optional_digest root, struct error *err)
{
    struct optional_digest layer = {.present = true};
    if (root_layer_make(workspace->broker->store, image, root.present ? &root.digest : NULL,
                        access == TREE_WRITABLE, &layer.digest, err) < 0)
        return error_wrap(err, "restoring %s", trees[STATE_ROOT].subject);
    if (workspace_add_tree(workspace, STATE_ROOT, access, layer, err) < 0)
        return -1;
    workspace->trees[STATE_ROOT].image = (struct optional_digest){true, *image};
    return 0;
}

void workspace_drop_tree(struct workspace *workspace, enum state_tree tree)
{
    dir_remove(workspace->volume, trees[tree].folder);
    workspace->trees[tree].access = TREE_HIDDEN;
}

void workspace_drop_scratch(struct workspace *workspace)
{
    dir_remove(workspace->dir, WORKSPACE_INBOX);
    dir_remove(workspace->dir, WORKSPACE_TMP);
    dir_remove(workspace->dir, WORKSPACE_VAR_TMP);
    dir_remove(workspace->dir, WORKSPACE_SHM);
}

static bool keep_tree(struct workspace *workspace, int cache, enum state_tree tree,
                      struct optional_digest sealed, uint64_t bound)
{
    struct working_copy *copy = &workspace->trees[tree];
    struct digest_text name = name_in_cache(workspace, tree);
    struct cache_name note = cache_name(name.text, CACHE_NOTE_ENDING);
    struct cache_name index = cache_name(name.text, CACHE_INDEX_ENDING);
    if (dir_remove(cache, name.text) < 0 || dir_remove(cache, index.text) < 0)
        return false;
    if (!has_files(sealed)) {
        dir_remove(cache, note.text);
        return false;
    }
    bool grown = cache_note(cache, note.text, &copy->usage, &sealed.digest, bound);
    if (renameat(workspace->volume, trees[tree].folder, cache, name.text) < 0)
        return false;
    stat_cache_finish(&copy->index, workspace->dir);
    stat_cache_save(&copy->index, cache, index.text);
    /* A trim deletes the note of a copy that is in use, and has then not counted that copy. */
    return grown || faccessat(cache, note.text, F_OK, 0) < 0;
}

bool workspace_keep(struct workspace *workspace, const struct entry *sealed, uint64_t bound)
{
    bool grown = false;
    OWNED_FD cache = open_cache(workspace);
    for (enum state_tree tree = 0; cache >= 0 && tree < STATE_TREE_COUNT; tree++)
        if (workspace->trees[tree].access != TREE_HIDDEN && !workspace->trees[tree].may_hold_secret)
            grown |= keep_tree(workspace, cache, tree, state_tree_of(sealed, tree), bound);
    return grown;
}

/* Whatever cannot be removed now is removed by the next process that opens the store. */
void workspace_remove(struct workspace *workspace)
{
    if (!workspace->broker)
        return;
    fd_close(&workspace->volume);
    fd_close(&workspace->dir);
    if (!workspace->path.failed)
        dir_remove(AT_FDCWD, workspace->path.data);
    buffer_free(&workspace->path);
    for (enum state_tree tree = 0; tree < STATE_TREE_COUNT; tree++)
        stat_cache_free(&workspace->trees[tree].index);
    workspace->broker = NULL;
}
