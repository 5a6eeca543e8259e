/* Tests that the proxy cannot read the store after it has dropped its privileges. */
#include "tests/unit/fixture.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "net/proxy/drop_privileges.h"

static bool opens(const char *folder, const char *name, int flags)
{
    char path[128];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    OWNED_FD fd = open(path, flags, 0600);
    return fd >= 0;
}

static void it_can_read_the_system_and_not_the_store(void **state)
{
    const struct fixture *fixture = *state;
    if (syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION) < 1)
        skip();
    assert_true(opens(fixture->path, "store/signing.key", O_RDONLY));
    pid_t child = fork();
    if (child == 0 && drop_privileges((uid_t)-1, &(struct buffer){0}, &problem) < 0)
        _exit(1);
    if (child == 0)
        _exit(!opens("/etc", "passwd", O_RDONLY) << 1 |
              opens(fixture->path, "store/signing.key", O_RDONLY) << 2 |
              opens(fixture->path, "new", O_WRONLY | O_CREAT) << 3);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {STORE_TEST(it_can_read_the_system_and_not_the_store)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
