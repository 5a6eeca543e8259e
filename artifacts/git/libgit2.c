#include "artifacts/git/libgit2.h"

#include "base/shared_library.h"

#define RELEASE(version) "libgit2.so." version "\0"
#define SYMBOL(name) "git_" #name "\0"

struct libgit2 libgit2;

/* With a search path, libgit2 would read the user's ignore file by itself. */
static bool initialise(void)
{
    return libgit2.libgit2_init() >= 0 &&
           libgit2.libgit2_opts(GIT_OPT_SET_SEARCH_PATH, GIT_CONFIG_LEVEL_XDG, "") >= 0;
}

int libgit2_load(struct error *err)
{
    /* Every minor release has a file name of its own. The functions that Outseal calls are the same
     * in all of these releases, so a program that was built on one host works on a newer host. */
    static struct shared_library library = {.files = RELEASE(LIBGIT2_SOVERSION) RELEASE("1.9")
                                                RELEASE("1.8") RELEASE("1.7") RELEASE("1.6")
                                                    RELEASE("1.5"),
                                            .functions = LIBGIT2_EACH(SYMBOL),
                                            .table = &libgit2,
                                            .init = initialise};
    if (shared_library_load(&library, err) == 0)
        return 0;
    return error_set(err, ERROR_REFUSED,
                     "libgit2 cannot be loaded (%s); install libgit2, 1.5 or newer", err->message);
}

int libgit2_failed(struct error *err)
{
    const git_error *last = libgit2.error_last();
    if (!last || last->klass == GIT_ERROR_NOMEMORY)
        return error_memory(err);
    return error_set(err, ERROR_REFUSED, "%s", last->message);
}
