#include "base/os/temporary_file.h"

#include <fcntl.h>

#include "base/buffer.h"
#include "base/env_var.h"

int temporary_file_open(struct error *err)
{
    OWNED_BUFFER path = {0};
    const char *folder = env_var_get("TMPDIR")
                             ?: access("/var/tmp", W_OK) == 0 ? "/var/tmp"
                                                              : "/tmp";
    buffer_printf(&path, "%s/outseal-XXXXXX", folder);
    if (buffer_check(&path, err) < 0)
        return -1;
    int file = mkostemp(path.data, O_CLOEXEC);
    if (file < 0)
        return error_errno(err, errno, "cannot make a file in %s, for want of a TMPDIR", folder);
    unlink(path.data);
    return file;
}
