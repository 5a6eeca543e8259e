#include "broker/cache/workspace.h"

#include <fcntl.h>
#include <stdio.h>

#include "artifacts/worktree/checkout.h"
#include "broker/cache/eviction.h"
#include "broker/core/cache_folder.h"

static struct cache_name index_name(const struct workspace *workspace)
{
    return cache_name(workspace->cached_as.text, CACHE_INDEX_ENDING);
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

static void claim_cached_outbox(struct workspace *workspace)
{
    struct error ignored;
    struct stat status;
    const char *name = workspace->cached_as.text;
    OWNED_FD cache = cache_open(workspace->broker, CACHE_CHANNELS, &ignored);
    OWNED_FD cached = dir_open_forced(cache, name, S_IRWXU, &status);
    if (cached >= 0 && renameat(cache, name, workspace->dir, WORKSPACE_OUTBOX) == 0)
        stat_cache_load(&workspace->index, cache, index_name(workspace).text);
    dir_remove(cache, index_name(workspace).text);
}

static int make_folders(struct workspace *workspace, int runs)
{
    uid_t owner = engine_host_id();
    workspace->dir = open_as_new(runs, workspace->id, 0711, (uid_t)-1);
    if (workspace->dir < 0)
        return -1;
    OWNED_FD volume = open_as_new(workspace->dir, WORKSPACE_VOLUME, 0711, (uid_t)-1);
    if (volume < 0)
        return -1;
    static const char *const folders[] = {WORKSPACE_TMP, WORKSPACE_SHM, WORKSPACE_INBOX};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        OWNED_FD folder = open_as_new(workspace->dir, folders[i], 0755, owner);
        if (folder < 0)
            return -1;
    }
    if (workspace->cached_as.text[0])
        claim_cached_outbox(workspace);
    return workspace->outbox = open_as_new(workspace->dir, WORKSPACE_OUTBOX, 0755, owner);
}

int workspace_create(struct workspace *workspace, const struct broker *broker, const char *id,
                     const char *channel, struct error *err)
{
    *workspace = (struct workspace){.broker = broker, .id = id, .dir = -1, .outbox = -1};
    if (channel[0]) {
        struct digest digest = digest_of_text(channel);
        workspace->cached_as = digest_hex(&digest);
    }
    buffer_printf(&workspace->path, "%s/cache/" CACHE_RUNS "/%s", store_path(broker->store), id);
    OWNED_FD runs = cache_open(broker, CACHE_RUNS, err);
    if (runs < 0 || buffer_check(&workspace->path, err) < 0)
        return -1;
    if (make_folders(workspace, runs) >= 0)
        return 0;
    if (geteuid() == 0 && (errno == EINVAL || errno == EPERM))
        return error_set(err, ERROR_REFUSED,
                         "root here cannot hand files to the unprivileged id %u, and code never "
                         "runs as root; run as an ordinary user",
                         engine_host_id());
    return error_errno(err, errno, "cannot make a workspace in %s/cache",
                       store_path(broker->store));
}

int workspace_fill_inbox(struct workspace *workspace, const struct digest *inbox, struct error *err)
{
    struct checkout checkout = {.store = workspace->broker->store, .owner = engine_host_id()};
    OWNED_FD dir = dir_open(workspace->dir, WORKSPACE_INBOX);
    if (checkout_tree(&checkout, inbox, dir, err) < 0)
        return error_wrap(err, "preparing the inbox");
    return 0;
}

int workspace_fill_outbox(struct workspace *workspace, const struct digest *state,
                          struct error *err)
{
    struct store *store = workspace->broker->store;
    OWNED_STAT_CACHE known = workspace->index;
    workspace->index = (struct stat_cache){0};
    struct checkout outbox = {
        .store = store, .owner = engine_host_id(), .known = &known, .seen = &workspace->index};
    if (checkout_tree(&outbox, state, workspace->outbox, err) < 0)
        return error_wrap(err, "restoring the outbox");
    workspace->usage = outbox.usage;
    stat_cache_finish(&workspace->index, workspace->dir);
    return 0;
}

int workspace_scan(struct workspace *workspace, struct scan *scan, struct digest *state,
                   struct error *err)
{
    OWNED_STAT_CACHE known = workspace->index;
    workspace->index = (struct stat_cache){0};
    /* The inbox and the scratch folders are removed first, because the store may need their
     * space. */
    dir_remove(workspace->dir, WORKSPACE_INBOX);
    dir_remove(workspace->dir, WORKSPACE_TMP);
    dir_remove(workspace->dir, WORKSPACE_SHM);
    struct stat status;
    OWNED_FD outbox = dir_open_forced(workspace->dir, WORKSPACE_OUTBOX, S_IRWXU, &status);
    if (outbox < 0)
        return error_errno(err, errno, "cannot read the outbox");
    scan->known = &known;
    scan->seen = &workspace->index;
    int result = scan_outbox(scan, outbox, state, err);
    scan->known = NULL;
    workspace->usage = scan->usage;
    return result;
}

bool workspace_keep(struct workspace *workspace, const struct digest *state, uint64_t bound)
{
    const char *name = workspace->cached_as.text;
    struct error ignored;
    OWNED_FD cache = name[0] ? cache_open(workspace->broker, CACHE_CHANNELS, &ignored) : -1;
    if (cache < 0 || dir_remove(cache, name) < 0)
        return false;
    struct cache_name note = cache_name(name, CACHE_NOTE_ENDING);
    bool grown = cache_note(cache, note.text, &workspace->usage, state, bound);
    if (renameat(workspace->dir, WORKSPACE_OUTBOX, cache, name) < 0)
        return false;
    stat_cache_finish(&workspace->index, workspace->dir);
    stat_cache_save(&workspace->index, cache, index_name(workspace).text);
    /* A trim deletes the note of an outbox that is in use, and has then not counted that outbox. */
    return grown || faccessat(cache, note.text, F_OK, 0) < 0;
}

/* Whatever cannot be removed now is removed by the next process that opens the store. */
void workspace_remove(struct workspace *workspace)
{
    if (!workspace->broker)
        return;
    fd_close(&workspace->outbox);
    fd_close(&workspace->dir);
    if (!workspace->path.failed)
        dir_remove(AT_FDCWD, workspace->path.data);
    buffer_free(&workspace->path);
    stat_cache_free(&workspace->index);
    workspace->broker = NULL;
}
