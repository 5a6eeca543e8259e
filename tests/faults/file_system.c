/* Makes fstatfs report the numeric type in $DISGUISE_TYPE for the folder in $DISGUISE_FOLDER. */
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "tests/faults/faults.h"

static bool is_disguised(int fd)
{
    const char *path = getenv("DISGUISE_FOLDER");
    struct stat folder;
    struct stat file;
    return path && stat(path, &folder) == 0 && fstat(fd, &file) == 0 &&
           folder.st_dev == file.st_dev && folder.st_ino == file.st_ino;
}

STAND_IN(int, fstatfs64, (int fd, struct statfs64 *system))
{
    int result = REAL(fstatfs64)(fd, system);
    if (result == 0 && is_disguised(fd))
        system->f_type = strtol(getenv("DISGUISE_TYPE") ?: "", NULL, 0);
    return result;
}

STAND_IN(int, fstatfs, (int fd, struct statfs64 *system))
{
    return our_fstatfs64(fd, system);
}
