#include "broker/cache.h"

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
