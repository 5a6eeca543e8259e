#include "broker/http/spool.h"

#include "base/os/disk.h"
#include "broker/cache/eviction.h"
#include "broker/core/cache_folder.h"

struct spool spool_new(struct account *account)
{
    return (struct spool){.file = -1, .room = {.account = account, .resource = RESOURCE_DISK}};
}

/* After the write, the disk must have as much free as the caller's files then take. */
static int check_room(const struct spool *spool, const struct broker *broker, size_t size,
                      struct error *err)
{
    struct account *account = spool->room.account;
    uint64_t held = account ? account_held(account, RESOURCE_DISK) : 0;
    uint64_t wanted = size + (account ? held + size : 0);
    struct disk disk;
    cache_make_room(broker, wanted);
    if (disk_require(spool->file, wanted, &disk, err) == 0)
        return 0;
    if (err->kind != ERROR_REFUSED || disk.free_bytes < disk.reserve_bytes + size)
        return -1;
    if (held > spool->room.amount)
        return error_set(err, ERROR_BUSY,
                         "this caller's transfers take %s, which is half of the disk's free "
                         "space; try again when one has ended",
                         units_size(held).text);
    return error_set(err, ERROR_REFUSED,
                     "the store's disk is too full to receive more than %s and then store it; free "
                     "some disk space and retry",
                     units_size(held).text);
}

int spool_write(struct spool *spool, const struct broker *broker, const void *data, size_t size,
                struct error *err)
{
    struct sink file = sink_to_fd(&spool->file);
    if ((spool->file < 0 && (spool->file = cache_open_temporary(broker, err)) < 0) ||
        check_room(spool, broker, size, err) < 0)
        return -1;
    claim_resize(&spool->room, spool->room.amount + size);
    return sink_write(&file, data, size, err);
}

void spool_close(struct spool *spool)
{
    fd_close(&spool->file);
    claim_release(&spool->room);
}
