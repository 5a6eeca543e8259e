#include "broker/cluster/job_owner.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

int job_owner_name(struct store *store, const char *pod, struct job_owner *name, struct error *err)
{
    struct statx file;
    if (statx(store_dir(store), "store.db", 0, STATX_INO | STATX_BTIME, &file) < 0)
        return error_errno(err, errno, "cannot look at %s/store.db", store_path(store));
    struct statx_timestamp born =
        file.stx_mask & STATX_BTIME ? file.stx_btime : (struct statx_timestamp){0};
    OWNED_BUFFER identity = {0};
    buffer_printf(&identity, "%s %llu %lld.%u %s", store_origin(store), file.stx_ino, born.tv_sec,
                  born.tv_nsec, pod);
    if (buffer_check(&identity, err) < 0)
        return -1;
    struct digest digest = digest_of_text(identity.data);
    snprintf(name->text, sizeof name->text, "%.32s", digest_hex(&digest).text);
    return 0;
}
