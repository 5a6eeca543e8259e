/* Keeps a request's body, a large answer or a run's live output in a temporary file on the store's
 * disk.
 *
 * A write is refused unless the disk would still have as much free space as all of that caller's
 * temporary files take, in addition to the reserve that base/os/disk.h keeps free. So one caller
 * can take at most half of the available space, and stalled transfers cannot fill the disk that
 * every run needs. */
#pragma once

#include "broker/http/caller_quotas.h"

struct spool {
    int file;          /* This is -1 until the first write. */
    struct claim room; /* The claim's amount is the file's size. */
};

/* `account` is NULL for a cluster's worker, which is limited only by the disk's reserve. */
struct spool spool_new(struct account *account);
/* Appends to the file, and makes it if need be. The broker is used only for its cache. */
int spool_write(struct spool *spool, const struct broker *broker, const void *data, size_t size,
                struct error *err);
void spool_close(struct spool *spool);
