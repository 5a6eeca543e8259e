#include "artifacts/git/libgit2.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>

#include "base/mutex.h"
#include "base/owned.h"

#define LIBRARY "libgit2.so."

struct libgit2 libgit2;

/* Every minor release has a file name of its own. The functions that Outseal calls are the same in
 * all of these, so a program that was built on one host works on a newer one. */
static void *open_other_release(void)
{
    static const char *const names[] = {LIBRARY "1.9", LIBRARY "1.8", LIBRARY "1.7", LIBRARY "1.6",
                                        LIBRARY "1.5"};
    void *library = NULL;
    for (size_t i = 0; !library && i < COUNT_OF(names); i++)
        library = dlopen(names[i], RTLD_LAZY | RTLD_LOCAL);
    return library;
}

int libgit2_load(struct error *err)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static bool loaded;
    HOLD(&mutex);
    if (loaded)
        return 0;
    void *library = dlopen(LIBRARY LIBGIT2_SOVERSION, RTLD_LAZY | RTLD_LOCAL);
    char reason[256];
    snprintf(reason, sizeof reason, "%s", library ? "it lacks a function" : dlerror());
    bool found = library || (library = open_other_release());
#define FIND(name) found = found && (*(void **)&libgit2.name = dlsym(library, "git_" #name));
    LIBGIT2_EACH(FIND)
    if (!found)
        return error_set(err, ERROR_REFUSED,
                         "libgit2 cannot be loaded (%s); install libgit2, 1.5 or newer", reason);
    /* With a search path, libgit2 would read the user's ignore file by itself. */
    if (libgit2.libgit2_init() < 0 ||
        libgit2.libgit2_opts(GIT_OPT_SET_SEARCH_PATH, GIT_CONFIG_LEVEL_XDG, "") < 0)
        return libgit2_failed(err);
    loaded = true;
    return 0;
}

int libgit2_failed(struct error *err)
{
    const git_error *last = libgit2.error_last();
    if (!last || last->klass == GIT_ERROR_NOMEMORY)
        return error_memory(err);
    return error_set(err, ERROR_REFUSED, "%s", last->message);
}
