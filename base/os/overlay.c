#include "base/os/overlay.h"

#include <linux/limits.h>
#include <string.h>
#include <sys/xattr.h>

#define NOTE_PREFIX "user.overlay."
/* The kernel stores an attribute under this prefix if a program gave it the name of a note. */
#define ESCAPED_PREFIX NOTE_PREFIX "overlay."
#define OPAQUE NOTE_PREFIX "opaque"

bool overlay_is_whiteout(const struct stat *status)
{
    return S_ISCHR(status->st_mode) && status->st_rdev == 0;
}

int overlay_make_whiteout(int dir, const char *name)
{
    return mknodat(dir, name, S_IFCHR, 0);
}

bool overlay_is_opaque(int dir)
{
    char value;
    return fgetxattr(dir, OPAQUE, &value, 1) == 1 && value == 'y';
}

int overlay_make_opaque(int dir)
{
    return fsetxattr(dir, OPAQUE, "y", 1, 0);
}

static bool begins_with(const char *name, const char *prefix)
{
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

bool overlay_has_own_attributes(int fd)
{
    char names[XATTR_LIST_MAX];
    ssize_t size = flistxattr(fd, names, sizeof names);
    for (ssize_t at = 0; at < size; at += (ssize_t)strlen(names + at) + 1)
        if (begins_with(names + at, ESCAPED_PREFIX) ||
            !(begins_with(names + at, NOTE_PREFIX) || begins_with(names + at, "security.")))
            return true;
    return size < 0;
}
