#include "base/shared_library.h"

#include <dlfcn.h>
#include <string.h>

#include "base/mutex.h"

int shared_library_load(struct shared_library *library, struct error *err)
{
    MUTEX_GUARD(&library->mutex);
    if (library->loaded)
        return 0;
    void *handle = NULL;
    for (const char *file = library->files; *file && !handle; file += strlen(file) + 1)
        if (!(handle = dlopen(file, RTLD_LAZY | RTLD_LOCAL)) && file == library->files)
            error_record(err, ERROR_REFUSED, "%s", dlerror() ?: "no reason is known");
    if (!handle)
        return -1;
    char *slot = library->table;
    for (const char *name = library->functions; *name; name += strlen(name) + 1) {
        void *function = dlsym(handle, name);
        if (!function)
            return error_set(err, ERROR_REFUSED, "it lacks the function %s", name);
        slot = mempcpy(slot, &function, sizeof function);
    }
    library->loaded = !library->init || library->init();
    return library->loaded ? 0 : error_set(err, ERROR_REFUSED, "it cannot be initialised");
}
