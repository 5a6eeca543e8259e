#include "artifacts/tar/libarchive.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>

#include "base/mutex.h"

#define LIBRARY "libarchive.so.13"

struct libarchive libarchive;

/* A failure is not remembered, because its cause may be a passing shortage of memory or
 * descriptors. */
int libarchive_load(struct error *err)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static bool loaded;
    HOLD(&mutex);
    if (loaded)
        return 0;
    void *library = dlopen(LIBRARY, RTLD_LAZY | RTLD_LOCAL);
    bool found = library && (*(void **)&libarchive.error_number = dlsym(library, "archive_errno"));
#define FIND(name) found = found && (*(void **)&libarchive.name = dlsym(library, "archive_" #name));
    LIBARCHIVE_EACH(FIND)
    loaded = found;
    if (loaded)
        return 0;
    return error_set(err, ERROR_REFUSED,
                     "out of memory, or " LIBRARY
                     " cannot be loaded (%s); install libarchive if so",
                     dlerror() ?: "no reason is known");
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
