#include "artifacts/worktree/secret_filter.h"

#include <fcntl.h>
#include <string.h>

#include "base/secret_mask.h"

struct secret_file_search {
    struct masker masker;
    struct hasher hasher;
    const struct store *store;
};

static int search_piece(void *context, const void *data, size_t size, struct error *err)
{
    struct secret_file_search *search = context;
    struct sink sink = masker_sink(&search->masker);
    if (store_check_interrupt(search->store, err) < 0)
        return -1;
    hasher_add(&search->hasher, data, size);
    return search->masker.found ? 0 : sink_write(&sink, data, size, err);
}

static bool is_unchanged(const struct secret_candidate *candidate, const struct digest *digest)
{
    return candidate->before && candidate->before->type == NODE_FILE &&
           digest_equal(&candidate->before->digest, digest);
}

static int search_file(const struct secret_filter *secret_filter,
                       const struct secret_candidate *candidate, struct stat_cache *known,
                       struct error *err)
{
    struct digest digest;
    if (known && stat_cache_find(known, candidate->status, &digest) &&
        is_unchanged(candidate, &digest))
        return 0;
    OWNED_FD file = candidate->copy ? fcntl(*candidate->copy, F_DUPFD_CLOEXEC, 0)
                                    : openat(candidate->dir, candidate->name,
                                             O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (file < 0)
        return error_errno(err, errno, "cannot read %s", candidate->path);
    struct secret_file_search search = {.masker.values = secret_filter->secrets,
                                        .store = secret_filter->store};
    hasher_start(&search.hasher);
    bool read = io_drain(file, UINT64_MAX, &(struct sink){search_piece, &search}, err) == 0 &&
                masker_finish(&search.masker, err) == 0;
    masker_free(&search.masker);
    digest = hasher_finish(&search.hasher);
    return !read ? error_wrap(err, "%s", candidate->path)
                 : search.masker.found && !is_unchanged(candidate, &digest);
}

int secret_filter_entry(const struct secret_filter *secret_filter,
                        const struct secret_candidate *candidate, struct stat_cache *known,
                        struct error *err)
{
    const struct tree_entry *before = candidate->before;
    if (!before && mask_finds(secret_filter->secrets, candidate->path))
        return 1;
    if (S_ISREG(candidate->status->st_mode))
        return search_file(secret_filter, candidate, known, err);
    char target[PATH_MAX] = "";
    if (S_ISLNK(candidate->status->st_mode) &&
        readlinkat(candidate->dir, candidate->name, target, sizeof target - 1) < 0)
        return error_errno(err, errno, "cannot read %s", candidate->path);
    return mask_finds(secret_filter->secrets, target) &&
           !(before && before->type == NODE_LINK && strcmp(before->target, target) == 0);
}
