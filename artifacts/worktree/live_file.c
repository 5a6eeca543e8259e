#include "artifacts/worktree/live_file.h"

#include <fcntl.h>
#include <signal.h>

/* The kernel refuses a read lease exactly while the file has a writer. If someone opens the file in
 * the moment that the lease is held, the kernel sends a signal, so one that is ignored is chosen.
 */
bool live_file_has_writer(int file)
{
    if (fcntl(file, F_SETSIG, SIGURG) < 0 || fcntl(file, F_SETLEASE, F_RDLCK) < 0)
        return true;
    fcntl(file, F_SETLEASE, F_UNLCK);
    return false;
}

struct copy {
    const struct store *store;
    int file;
};

static int write_piece(void *context, const void *data, size_t size, struct error *err)
{
    struct copy *copy = context;
    struct sink sink = sink_to_fd(&copy->file);
    return store_check_interrupt(copy->store, err) < 0 ? -1 : sink_write(&sink, data, size, err);
}

int live_file_copy(const struct store *store, int file, uint64_t most, int dir, struct error *err)
{
    OWNED_FD made = openat(dir, ".", O_RDWR | O_TMPFILE | O_CLOEXEC, 0600);
    if (made < 0)
        return error_errno(err, errno, "cannot make a copy to search for secrets");
    struct copy copy = {.store = store, .file = made};
    if (io_drain(file, most, &(struct sink){write_piece, &copy}, err) < 0)
        return -1;
    return lseek(made, 0, SEEK_SET) < 0 ? error_errno(err, errno, "cannot read") : fd_take(&made);
}
