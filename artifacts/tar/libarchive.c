#include "artifacts/tar/libarchive.h"

#include <errno.h>

#include "base/shared_library.h"

#define LIBRARY "libarchive.so.13"
#define SYMBOL(name) "archive_" #name "\0"

struct libarchive libarchive;

int libarchive_load(struct error *err)
{
    static struct shared_library library = {.files = LIBRARY "\0",
                                            .functions = LIBARCHIVE_EACH(SYMBOL) "archive_errno\0",
                                            .table = &libarchive};
    if (shared_library_load(&library, err) == 0)
        return 0;
    return error_set(err, ERROR_REFUSED,
                     "out of memory, or " LIBRARY
                     " cannot be loaded (%s); install libarchive if so",
                     err->message);
}

/* archive_read_new may return a half-built reader if memory runs out, so errno is checked too. */
struct archive *libarchive_new_reader(struct error *err)
{
    if (libarchive_load(err) < 0)
        return NULL;
    errno = 0;
    struct archive *archive = libarchive.read_new();
    /* Opening would otherwise make room for the callbacks' data, and not check that it got any. */
    if (archive && errno != ENOMEM &&
        libarchive.read_set_callback_data(archive, NULL) == ARCHIVE_OK)
        return archive;
    libarchive_free(archive);
    (void)error_memory(err);
    return NULL;
}

struct archive *libarchive_new_writer(struct error *err)
{
    if (libarchive_load(err) < 0)
        return NULL;
    struct archive *archive = libarchive.write_new();
    if (!archive)
        (void)error_memory(err);
    return archive;
}

void libarchive_free(struct archive *archive)
{
    if (archive)
        libarchive.free(archive);
}

int libarchive_write_header(struct archive *archive, const char *path,
                            const struct tree_entry *entry, struct error *err)
{
    struct archive_entry *header = libarchive.entry_new();
    if (!header)
        return error_memory(err);
    mode_t type = entry->type == NODE_FILE     ? AE_IFREG
                  : entry->type == NODE_FOLDER ? AE_IFDIR
                                               : AE_IFLNK;
    errno = 0;
    libarchive.entry_copy_pathname(header, path);
    libarchive.entry_set_mode(header, type | (type == AE_IFLNK ? MODE_BITS : entry->mode));
    libarchive.entry_set_size(header, (la_int64_t)entry->size);
    libarchive.entry_set_mtime(header, entry->mtime.tv_sec, entry->mtime.tv_nsec);
    if (type == AE_IFLNK)
        libarchive.entry_copy_symlink(header, entry->target);
    int result = libarchive.write_header(archive, header);
    /* libarchive ignores some failed allocations, and then writes a different header. */
    bool out_of_memory = errno == ENOMEM;
    libarchive.entry_free(header);
    return out_of_memory ? error_memory(err) : result == ARCHIVE_OK;
}
