/* Drives real bubblewrap containers through the engine interface. */
#include "tests/unit/fixture.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/threads.h"
#include "executor/supervise/container.h"

enum {
    TIMEOUT_MS = 60000,
    /* A running command writes many times in this long, and the watchdog wakes many times. */
    QUIET_MS = 200,
};

static const struct engine *const engine = &bubblewrap_engine;

struct trial {
    struct fixture *fixture;
    struct container_plan plan;
    struct container *container;
    int cancel_fd;
    int stdin_fd;

    const char *script;
    struct thread thread;
    struct exec_outcome outcome;
    int result;
};

static void *exec_script(void *context)
{
    struct trial *trial = context;
    OWNED_BUFFER argv = {0};
    OWNED_BUFFER environment = {0};
    buffer_append_item(&argv, "/bin/sh");
    buffer_append_item(&argv, "-c");
    buffer_append_item(&argv, trial->script);
    buffer_append_item(&environment, "PATH=/usr/bin:/bin");
    struct exec_request request = {.argv = &argv,
                                   .environment = &environment,
                                   .timeout_ms = TIMEOUT_MS,
                                   .stdin_fd = trial->stdin_fd,
                                   .cancel_fd = trial->cancel_fd};
    trial->outcome = (struct exec_outcome){0};
    trial->result = engine->exec(trial->container, &request, &trial->outcome, &problem);
    stat_tree_free(&trial->outcome.stat_tree);
    return NULL;
}

static int exec(struct trial *trial, const char *script)
{
    trial->script = script;
    exec_script(trial);
    return trial->result;
}

static int set_up(void **state)
{
    static const char *const folders[] = {WORKSPACE_VOLUME,  WORKSPACE_OUTBOX, WORKSPACE_TMP,
                                          WORKSPACE_VAR_TMP, WORKSPACE_SHM,    WORKSPACE_INBOX};
    static struct trial trial;
    fixture_up(state);
    trial = (struct trial){.fixture = *state, .cancel_fd = eventfd(0, EFD_CLOEXEC), .stdin_fd = -1};
    *state = &trial;
    int dir = trial.fixture->dir;
    assert_ok(fchmod(dir, 0711));
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        assert_ok(mkdirat(dir, folders[i], 0755));
        assert_ok(fchownat(dir, folders[i], engine_host_id(), engine_host_id(), 0));
    }
    char id[32];
    snprintf(id, sizeof id, "test_%d", getpid());
    struct container_spec spec = {
        .folder = trial.fixture->path, .limits = limits_default(), .cancel_fd = -1};
    assert_ok(engine->plan(id, &(struct engine_choice){0}, &trial.plan, &problem));
    assert_ok(engine->create(&spec, &trial.plan, &trial.container, &problem));
    return 0;
}

static int tear_down(void **state)
{
    struct trial *trial = *state;
    eventfd_write(trial->cancel_fd, 1);
    thread_join(&trial->thread);
    engine->destroy(trial->container);
    engine->release(&trial->plan);
    fd_close(&trial->cancel_fd);
    fd_close(&trial->stdin_fd);
    *state = trial->fixture;
    return fixture_down(state);
}

static off_t ticks(const struct trial *trial)
{
    struct stat status;
    return fstatat(trial->fixture->dir, WORKSPACE_OUTBOX "/ticks", &status, 0) < 0 ? 0
                                                                                   : status.st_size;
}

static void await_tick(const struct trial *trial)
{
    off_t before = ticks(trial);
    for (uint64_t end = clock_ms() + TIMEOUT_MS; ticks(trial) == before; clock_sleep_ms(1))
        assert_true(clock_ms() < end);
}

/* A pause takes a moment to hold, so this waits for a quiet period. A running command has none. */
static void await_quiet(const struct trial *trial)
{
    uint64_t end = clock_ms() + TIMEOUT_MS / 2;
    for (off_t before = -1; before != ticks(trial); clock_sleep_ms(QUIET_MS)) {
        assert_true(clock_ms() < end);
        before = ticks(trial);
    }
}

static void a_command_stands_still_until_every_pause_is_resumed(void **state)
{
    struct trial *trial = *state;
    trial->script = "while echo >> ticks; do sleep 0.01; done";
    assert_int_equal(thread_start(&trial->thread, exec_script, trial), 0);
    await_tick(trial);

    engine->pause(trial->container);
    engine->pause(trial->container);
    await_quiet(trial);
    off_t paused_at = ticks(trial);
    engine->resume(trial->container);
    clock_sleep_ms(QUIET_MS);
    assert_int_equal(ticks(trial), paused_at);
    engine->resume(trial->container);
    await_tick(trial);

    engine->pause(trial->container);
    assert_ok(eventfd_write(trial->cancel_fd, 1));
    thread_join(&trial->thread);
    assert_ok(trial->result);
    assert_int_equal(trial->outcome.status, EXEC_CANCELLED);
}

static void the_same_holds_without_a_freezer(void **state)
{
    ((struct trial *)*state)->container->thawer = -1;
    a_command_stands_still_until_every_pause_is_resumed(state);
}

static void a_container_takes_one_command_and_none_while_paused(void **state)
{
    struct trial *trial = *state;
    engine->pause(trial->container);
    assert_fails(exec(trial, "echo >> ticks"), ERROR_CONFLICT);
    engine->resume(trial->container);
    assert_ok(exec(trial, "echo >> ticks; exit 3"));
    assert_true(trial->outcome.started);
    assert_int_equal(trial->outcome.code, 3);
    assert_fails(exec(trial, "echo >> ticks"), ERROR_CONFLICT);
    assert_false(trial->outcome.started);
    assert_int_equal(ticks(trial), 1);
}

static void a_refused_command_leaves_its_stdin_unread(void **state)
{
    struct trial *trial = *state;
    trial->stdin_fd = io_memory_file("input", 5);
    engine->pause(trial->container);
    assert_fails(exec(trial, "cat > ticks"), ERROR_CONFLICT);
    engine->resume(trial->container);
    assert_ok(exec(trial, "cat > ticks"));
    assert_int_equal(ticks(trial), 5);
}

static void destroying_a_paused_idle_container_leaves_no_cgroup(void **state)
{
    struct trial *trial = *state;
    engine->pause(trial->container);
    engine->destroy(TAKE(trial->container));
    for (const char *path = NULL; (path = buffer_next_item(&trial->plan.residue, path));)
        assert_int_equal(access(path, F_OK), -1);
}

#define CONTAINER_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONTAINER_TEST(a_command_stands_still_until_every_pause_is_resumed),
        CONTAINER_TEST(the_same_holds_without_a_freezer),
        CONTAINER_TEST(a_container_takes_one_command_and_none_while_paused),
        CONTAINER_TEST(a_refused_command_leaves_its_stdin_unread),
        CONTAINER_TEST(destroying_a_paused_idle_container_leaves_no_cgroup),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
