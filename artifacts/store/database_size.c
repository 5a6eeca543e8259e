#include "artifacts/store/database_size.h"

#include <sys/stat.h>

#include "artifacts/store/store_private.h"

uint64_t database_size(const struct store *store)
{
    static const char *const names[] = {STORE_DATABASE, (STORE_DATABASE "-wal")};
    uint64_t size = 0;
    struct stat status;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (fstatat(store->dir, names[i], &status, 0) == 0)
            size += (uint64_t)status.st_size;
    return size;
}
