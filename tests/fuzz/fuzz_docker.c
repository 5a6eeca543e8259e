/* Fuzzes the readers of what a run's other processes send back: a Docker daemon's answers, the
 * init's reports, and the proxy's journal. The input's first byte chooses the reader. No socket is
 * opened. Outseal never attaches to a container, so it has no reader of Docker's stream frames. */
#include <fcntl.h>
#include <stdio.h>

#include "executor/docker/create_request.h"
#include "executor/supervise/init_client.h"
#include "net/egress/journal.h"
#include "tests/fuzz/fuzz.h"

#define NAME "outseal-run_1"
#define PING "\310Api-Version: 1.43\nLibpod-Api-Version: 4\0\0"
#define MADE \
    "{\"HostConfig\":{\"Memory\":64,\"NetworkMode\":\"none\",\"ReadonlyRootfs\":true," \
    "\"Mounts\":[{\"Target\":\"/inbox\",\"ReadOnly\":true}]}," \
    "\"Mounts\":[{\"Destination\":\"/inbox\",\"RW\":false}]}"

int __wrap_http_open(struct http **http, struct error *err);
int __wrap_http_perform(struct http *http, struct http_call *call, struct error *err);
void __wrap_clock_sleep_ms(unsigned ms);
ssize_t __wrap_recvmsg(int fd, struct msghdr *message, int flags);

enum form {
    AS_PLAN,
    AS_SWEEP,
    AS_CONTAINER,
    AS_FRAMES,
    AS_JOURNAL,
    FORMS,
};

static struct cursor stream;

int __wrap_http_open(struct http **http, struct error *err)
{
    return 0;
}

void __wrap_clock_sleep_ms(unsigned ms)
{
}

/* Whatever the daemon has said, Outseal must remove only what it made. */
static void check_removal(const char *path)
{
    const char *name = strrchr(path, '/') + 1;
    const char *rest = name + strspn(name, LOWER DIGITS "_-");
    CHECK(strncmp(name, "outseal-run_", strlen("outseal-run_")) == 0 && !strstr(path, ".."));
    CHECK(!*rest || strcmp(rest, "?force=1&v=1") == 0);
}

/* An answer is a byte of status, its headers, a NUL, its body and a NUL. */
int __wrap_http_perform(struct http *http, struct http_call *call, struct error *err)
{
    if (strcmp(call->method, "DELETE") == 0)
        check_removal(call->path);
    if (stream.left == 0)
        return error_set(err, ERROR_SYSTEM, "it hung up");
    call->status = (long)cursor_number(&stream, 1);
    call->status += call->status < 100 ? 400 : 0;
    OWNED_MEMORY char *head = fuzz_take_text(&stream);
    OWNED_MEMORY char *body = fuzz_take_text(&stream);
    for (char *rest = head; rest;)
        buffer_append_item(&call->head, strsep(&rest, "\n"));
    if (!http_succeeded(call))
        call->refusal_json = json_loads(body, 0, NULL);
    buffer_append(http_succeeded(call) ? &call->answer : &call->refusal, body, strlen(body));
    return 0;
}

/* A frame is two bytes that give a size, followed by that many bytes. */
ssize_t __wrap_recvmsg(int fd, struct msghdr *message, int flags)
{
    static char frame[UINT16_MAX];
    size_t size = cursor_number(&stream, 2);
    cursor_copy(&stream, frame, size);
    size = size < message->msg_iov->iov_len ? size : message->msg_iov->iov_len;
    memcpy(message->msg_iov->iov_base, frame, size);
    message->msg_controllen = 0;
    return (ssize_t)size;
}

void fuzz_prepare(void)
{
    CHECK_OK(setenv("DOCKER_HOST", "unix:///nonexistent", 1));
    SEED("\0" PING "\310\0{\"DefaultRuntime\":\"r\",\"Runtimes\":{\"r\":{\"path\":\"runsc\"}},"
         "\"CgroupVersion\":\"2\",\"SecurityOptions\":[\"name=seccomp\"]}\0\310\0{\"Id\":\"i\"}\0"
         "\310\0[{\"Labels\":{\"outseal\":\"" NAME "\"},\"Created\":1}]\0\314\0\0"
         "\310\0{\"Volumes\":[{\"Name\":\"" NAME "-2\",\"CreatedAt\":\"2020-01-01T00:00:00Z\"}]}");
    SEED("\0" PING "\310\0{\"Runtimes\":{\"r\":{}},\"DefaultRuntime\":\"r\"}\0\310\0{}\0"
         "\310\0[{\"Labels\":{\"outseal\":\"" NAME "\"},\"Created\":-9223372036854775807}]");
    SEED("\1" PING "\11\0{\"message\":\"busy\"}\0\4\0\0\310\0{\"Volumes\":[{\"Name\":\"" NAME
         "-0\"}]}");
    SEED("\2" MADE);
    OWNED_BUFFER frames = {0};
    buffer_append_number(&frames, AS_FRAMES, 1);
    for (uint32_t type = INIT_READY; type <= INIT_EXITED; type++) {
        buffer_append_number(&frames, sizeof(struct init_report), 2);
        buffer_append(&frames, &(struct init_report){.type = type, .code = 7},
                      sizeof(struct init_report));
    }
    fuzz_seed(frames.data, frames.size);
    SEED("\4{\"open\":0,\"allowed\":true}\n{\"close\":0,\"allowed\":true,\"sent\":1,\"reason\":"
         "\"r\"}\n"
         "{\"close\":-1,\"missing\":\"m\",\"received\":2}\n{\"unlisted\":4}\n{\"open\":9}\n{\"clo");
}

static void docker_release(struct container_plan *plan)
{
    docker_engine.release(plan);
}

static void try_plan(void)
{
    OWNED(docker_release) struct container_plan plan = {0};
    if (docker_engine.plan("run_1", &(struct engine_choice){.image = "i", .runtime = "r"}, &plan,
                           &problem) < 0)
        return;
    const char *version = strrchr(plan.docker->api.prefix.data, '/');
    CHECK(strcmp(version, "/v1.41") >= 0 && strlen(version) == strlen("/v1.41"));
    CHECK_TEXT(plan.runtime, "r");
}

static void try_sweep(void)
{
    OWNED_BUFFER residue = {0};
    buffer_append_item(&residue, "unix:///nonexistent");
    if (docker_engine.sweep("run_1", &residue, false, &problem) < 0)
        CHECK(problem.kind == ERROR_REFUSED || problem.kind == ERROR_SYSTEM);
}

static void try_container(void)
{
    json_auto_t *request = json_loads(MADE, 0, NULL);
    json_auto_t *made = json_loadb(stream.at, stream.left, 0, NULL);
    if (create_request_check(request, made, &problem) < 0)
        return;
    const json_t *host = json_object_get(made, "HostConfig");
    const json_t *mounts = json_object_get(made, "Mounts");
    CHECK(json_integer_value(json_object_get(host, "Memory")) == 64);
    CHECK(json_is_true(json_object_get(host, "ReadonlyRootfs")));
    CHECK_TEXT(value_text(host, "NetworkMode"), "none");
    CHECK(!json_is_true(json_object_get(json_array_get(mounts, 0), "RW")));
    for (size_t i = 0; i < json_array_size(mounts); i++)
        CHECK_TEXT(value_text(json_array_get(mounts, i), "Destination"), "/inbox");
}

/* Only a complete frame can be the init's final report. */
static void try_frames(void)
{
    struct init_client init;
    init_client_open(&init, &(struct container_spec){0}, -1);
    while (!init.ended) {
        struct cursor frame = stream;
        struct init_report sent = {0};
        if (cursor_number(&frame, 2) >= sizeof sent)
            cursor_copy(&frame, &sent, sizeof sent);
        bool late_request =
            init.ready && (sent.type == INIT_ASK_BIND || sent.type == INIT_ASK_REDIRECT);
        uint32_t type = init_client_receive(&init);
        CHECK(type == (stream.failed ? 0 : sent.type));
        CHECK(init.ended == (type < INIT_READY || type >= INIT_EXITED || late_request));
        CHECK(init.report.code == (init.ended && !stream.failed ? sent.code : 0));
    }
    CHECK(init.views[INIT_VIEW_PIDFD] == -1);
}

/* However garbled the journal is, it must yield a log that agrees with the totals that are signed
 * beside the log. */
static void try_journal(void)
{
    OWNED_FD file = io_memory_file(stream.at, stream.left);
    OWNED_BUFFER log = {0};
    struct sink sink = sink_to_buffer(&log);
    struct journal_totals totals = {0};
    OWNED_JOURNAL_POSITION end = {0};
    CHECK_OK(journal_write_log(file, false, &(struct journal_position){0}, &end, &sink, &totals,
                               &problem));
    buffer_free(&totals.missing);
    uint64_t counts[2] = {0};
    for (char *rest = log.data; rest && *rest;) {
        json_auto_t *record = json_loads(strsep(&rest, "\n"), JSON_REJECT_DUPLICATES, NULL);
        CHECK(json_is_object(record));
        counts[json_is_true(json_object_get(record, "allowed"))]++;
    }
    CHECK(counts[true] == totals.allowed && counts[false] + totals.unlisted == totals.denied);
    CHECK(totals.failed <= totals.allowed);
    CHECK(!totals.whole || stream.left == 0 || stream.at[stream.left - 1] == '\n');
}

void fuzz_one(struct cursor input)
{
    static void (*const tries[FORMS])(void) = {try_plan, try_sweep, try_container, try_frames,
                                               try_journal};
    enum form form = cursor_number(&input, 1) % FORMS;
    stream = input;
    tries[form]();
}
