#include "base/os/unix_listener.h"

#include <stdio.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/auto_cleanup.h"

int unix_listener_open(int dir, const char *name, int type)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", dir, name);
    OWNED_FD listener = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        fchmodat(dir, name, 0666, 0) < 0 || listen(listener, SOMAXCONN) < 0)
        return -1;
    return fd_take(&listener);
}
