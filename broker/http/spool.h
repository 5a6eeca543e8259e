/* Keeps a caller's bytes in a temporary file on the store's disk: a request's body, a large answer,
 * or a run's live output. One caller's files may take only half of the space that they could have
 * above the disk's reserve, so stalled transfers cannot fill the disk under everyone's runs. */
#pragma once

#include "broker/http/fair_share.h"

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
