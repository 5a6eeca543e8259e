#include "broker/core/cache_folder.h"

#include <fcntl.h>
#include <stdio.h>

struct cache_name cache_name(const char *hash, const char *ending)
{
    struct cache_name name;
    snprintf(name.text, sizeof name.text, "%s%s", hash, ending);
    return name;
}

int cache_open(const struct broker *broker, const char *part, struct error *err)
{
    OWNED_FD cache = dir_ensure(store_dir(broker->store), "cache", 0700);
    int dir = cache < 0 || !part ? fd_take(&cache) : dir_ensure(cache, part, 0700);
    if (dir >= 0)
        return dir;
    if (errno == ENOTDIR || errno == ELOOP)
        return error_set(err, ERROR_REFUSED, "%s/cache is not as Outseal left it; delete it",
                         store_path(broker->store));
    return error_errno(err, errno, "cannot open %s/cache", store_path(broker->store));
}

int cache_open_temporary(const struct broker *broker, struct error *err)
{
    OWNED_FD cache = cache_open(broker, NULL, err);
    if (cache < 0)
        return -1;
    int file = openat(cache, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    return file >= 0 ? file
                     : error_errno(err, errno, "cannot make a file in %s/cache",
                                   store_path(broker->store));
}
