#include "artifacts/worktree/secret_filter.h"

#include <fcntl.h>
#include <string.h>

#include "base/mask.h"

struct reading {
    struct masker masker;
    struct hasher hasher;
    const struct store *store;
};

static int look_at(void *context, const void *data, size_t size, struct error *err)
{
    struct reading *reading = context;
    struct sink sink = masker_sink(&reading->masker);
    if (store_check_interrupt(reading->store, err) < 0)
        return -1;
    hasher_add(&reading->hasher, data, size);
    return reading->masker.found ? 0 : sink_write(&sink, data, size, err);
}

static bool is_unchanged(const struct suspect *suspect, const struct digest *digest)
{
    return suspect->before && suspect->before->type == NODE_FILE &&
           digest_equal(&suspect->before->digest, digest);
}

static int secret_filter_file(const struct secret_filter *secret_filter,
                              const struct suspect *suspect, struct stat_cache *known,
                              struct error *err)
{
    struct digest digest;
    if (stat_cache_find(known, suspect->status, &digest) && is_unchanged(suspect, &digest))
        return 0;
    OWNED_FD file = openat(suspect->dir, suspect->name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (file < 0)
        return error_errno(err, errno, "cannot read %s", suspect->path);
    struct reading reading = {.masker.values = secret_filter->secrets,
                              .store = secret_filter->store};
    hasher_start(&reading.hasher);
    bool read = io_drain(file, UINT64_MAX, &(struct sink){look_at, &reading}, err) == 0 &&
                masker_finish(&reading.masker, err) == 0;
    masker_free(&reading.masker);
    digest = hasher_finish(&reading.hasher);
    return !read ? error_wrap(err, "%s", suspect->path)
                 : reading.masker.found && !is_unchanged(suspect, &digest);
}

int secret_filter_entry(const struct secret_filter *secret_filter, const struct suspect *suspect,
                        struct stat_cache *known, struct error *err)
{
    const struct tree_entry *before = suspect->before;
    if (!before && mask_finds(secret_filter->secrets, suspect->path))
        return 1;
    if (S_ISREG(suspect->status->st_mode))
        return secret_filter_file(secret_filter, suspect, known, err);
    char target[PATH_MAX] = "";
    if (S_ISLNK(suspect->status->st_mode) &&
        readlinkat(suspect->dir, suspect->name, target, sizeof target - 1) < 0)
        return error_errno(err, errno, "cannot read %s", suspect->path);
    return mask_finds(secret_filter->secrets, target) &&
           !(before && before->type == NODE_LINK && strcmp(before->target, target) == 0);
}
