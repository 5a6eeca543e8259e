#include "executor/init/confinement.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

void require(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "init: cannot %s: %s\n", what, strerror(errno));
    _exit(125);
}

void cap_resource(int resource, rlim_t most)
{
    struct rlimit limit;
    require(getrlimit(resource, &limit) == 0, "read a resource limit");
    limit.rlim_cur = limit.rlim_max = most < limit.rlim_max ? most : limit.rlim_max;
    require(setrlimit(resource, &limit) == 0, "set a resource limit");
}

int try_filter(const struct sock_filter *code, size_t size, unsigned long flags)
{
    struct sock_fprog program = {.len = (unsigned short)(size / sizeof *code),
                                 .filter = (struct sock_filter *)code};
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
}

void load_filter(const struct sock_filter *code, size_t size)
{
    require(try_filter(code, size, 0) == 0, "load the seccomp filter");
}
