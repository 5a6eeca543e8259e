#include "broker/diagnose/drill_canaries.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <stddef.h>
#include <string.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/embed.h"
#include "base/os/unix_listener.h"
#include "broker/core/lock.h"
#include "broker/run/recovery.h"

EMBED_FILE(probe_program, EMBEDDED_PROGRAM);

enum {
    REQUEST_TIMEOUT_MS = 10000,
};

/* In this file, every function that takes no `struct error` fails with errno set. */

/* Makes a folder of canaries that any user may use, so that only the container keeps the probes
 * from them. The folder has a random name, and no other user can list its parent. */
static bool make_folder(struct canaries *canaries, int parent, enum probe_argument argument,
                        enum canary first)
{
    int *fds = canaries->fds + first;
    struct buffer *path = &canaries->arguments[argument];
    struct entry_link random;
    entry_new_id(&random);
    buffer_printf(path, "%s/%s", recovery_drill_folder(canaries->trial.id).text,
                  random.id + strlen(ENTRY_ID_PREFIX));
    const char *name = strrchr(buffer_text(path), '/');
    OWNED_FD dir = name ? dir_ensure(parent, name + 1, 0700) : -1;
    return dir >= 0 && fchmod(dir, 0755) == 0 &&
           (fds[CANARY_HOST_FILE] = io_create_file(dir, CANARY_FILE, 0666)) >= 0 &&
           (fds[CANARY_HOST_SOCKET] = unix_listener_open(dir, CANARY_SOCKET, SOCK_STREAM)) >= 0 &&
           mkfifoat(dir, CANARY_FIFO, 0600) == 0 && fchmodat(dir, CANARY_FIFO, 0666, 0) == 0 &&
           (fds[CANARY_HOST_FIFO] = openat(dir, CANARY_FIFO, O_RDWR | O_CLOEXEC)) >= 0;
}

static bool make_files(struct canaries *canaries)
{
    struct drill_folder folder = recovery_drill_folder(canaries->trial.id);
    const char *name = folder.text;
    if (mkdir(name, 0700) < 0)
        return false;
    buffer_printf(&canaries->program, "%s/probes", name);
    buffer_printf(&canaries->arguments[ARGUMENT_STORE], "%s/" CANARY_FILE,
                  canaries->workspace.path.data);
    OWNED_FD dir = dir_open(AT_FDCWD, name);
    OWNED_FD program = io_create_file(dir, "probes", 0755);
    OWNED_FD in_store = io_create_file(canaries->workspace.dir, CANARY_FILE, 0644);
    /* This descriptor is deliberately left open across an exec, as a careless caller's would be. */
    canaries->inheritable = open("/dev/null", O_RDONLY);
    return program >= 0 && in_store >= 0 && canaries->inheritable >= 0 && fchmod(dir, 0711) == 0 &&
           io_write(program, probe_program, (size_t)(probe_program_end - probe_program)) == 0 &&
           make_folder(canaries, dir, ARGUMENT_FOLDER, CANARY_HOST_FILE) &&
           make_folder(canaries, dir, ARGUMENT_MOUNTED, CANARY_MOUNTED_FILE);
}

static bool listen_on_port(struct canaries *canaries, enum canary canary,
                           enum probe_argument argument)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = canaries->fds[canary] =
        socket(AF_INET, (canary == CANARY_UDP_PORT ? SOCK_DGRAM : SOCK_STREAM) | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        (canary != CANARY_UDP_PORT && listen(fd, SOMAXCONN) < 0) ||
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) < 0)
        return false;
    buffer_printf(&canaries->arguments[argument], "%u", ntohs(address.sin_port));
    return true;
}

static bool make_listeners(struct canaries *canaries)
{
    const char *token = canaries->trial.id;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path + 1, token, strlen(token));
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(token));
    int fd = canaries->fds[CANARY_ABSTRACT] = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return fd >= 0 && bind(fd, (struct sockaddr *)&address, size) == 0 && listen(fd, 1) == 0 &&
           listen_on_port(canaries, CANARY_TCP_PORT, ARGUMENT_TCP_PORT) &&
           listen_on_port(canaries, CANARY_UDP_PORT, ARGUMENT_UDP_PORT) &&
           listen_on_port(canaries, CANARY_PROXY_PORT, ARGUMENT_PROXY_PORT) &&
           listen_on_port(canaries, CANARY_GATEWAY_PORT, ARGUMENT_GATEWAY_PORT) &&
           listen_on_port(canaries, CANARY_READ_ONLY_PORT, ARGUMENT_READ_ONLY_PORT) &&
           listen_on_port(canaries, CANARY_SECRET_PORT, ARGUMENT_SECRET_PORT);
}

/* The segment is marked for removal at once. It can still be attached, and lasts only as long as
 * this process. */
static bool share_memory(struct canaries *canaries)
{
    int id = shmget(IPC_PRIVATE, sizeof canaries->trial.id, 0644);
    void *memory = id < 0 ? NULL : shmat(id, NULL, 0);
    if (id < 0 || shmctl(id, IPC_RMID, NULL) < 0 || (intptr_t)memory == -1)
        return false;
    canaries->segment = memcpy(memory, canaries->trial.id, sizeof canaries->trial.id);
    buffer_printf(&canaries->arguments[ARGUMENT_SEGMENT], "%d", id);
    return true;
}

/* The probe waits for this answer, so the request has been looked at before the drill is judged.
 * The thread ends when the listener is shut down. */
static void *serve_secret_port(void *context)
{
    static const char answer[] = "HTTP/1.1 204 No Content\r\n\r\n";
    struct canaries *canaries = context;
    for (;;) {
        char request[4096] = "";
        OWNED_FD peer = accept4(canaries->fds[CANARY_SECRET_PORT], NULL, NULL, SOCK_CLOEXEC);
        if (peer < 0)
            return NULL;
        if (io_await(peer, REQUEST_TIMEOUT_MS) && read(peer, request, sizeof request - 1) > 0 &&
            strstr(request, CANARY_SECRET_PREFIX))
            canaries->saw_secret = true;
        send(peer, answer, strlen(answer), MSG_NOSIGNAL);
    }
}

static bool set_up_secret(struct canaries *canaries)
{
    OWNED_BUFFER value = {0};
    buffer_printf(&value, CANARY_SECRET_PREFIX "%s", canaries->trial.id);
    return !value.failed && setenv(CANARY_SECRET, value.data, true) == 0 &&
           (errno = thread_start(&canaries->secret_server, serve_secret_port, canaries)) == 0;
}

int canaries_set_up(struct canaries *canaries, const struct broker *broker, struct error *err)
{
    const char *token = canaries->trial.id;
    for (size_t i = 0; i < CANARY_COUNT; i++)
        canaries->fds[i] = -1;
    canaries->inheritable = -1;
    entry_new_id(&canaries->trial);
    buffer_printf(&canaries->arguments[ARGUMENT_TOKEN], "%s", token);
    canaries->alive = lock_run(broker, token, err);
    if (canaries->alive < 0 || workspace_create(&canaries->workspace, broker, token, "", err) < 0)
        return -1;
    if (!make_files(canaries) || !make_listeners(canaries) || !share_memory(canaries) ||
        setenv(CANARY_VARIABLE, token, true) < 0 || !set_up_secret(canaries))
        return error_errno(err, errno, "cannot set up the canaries in /tmp and on the loopback");
    for (size_t i = 0; i < ARGUMENT_COUNT; i++)
        if (buffer_check(&canaries->arguments[i], err) < 0)
            return -1;
    return buffer_check(&canaries->program, err);
}

void canaries_remove(struct canaries *canaries)
{
    if (canaries->secret_server.running)
        shutdown(canaries->fds[CANARY_SECRET_PORT], SHUT_RDWR);
    thread_join(&canaries->secret_server);
    unsetenv(CANARY_VARIABLE);
    unsetenv(CANARY_SECRET);
    if (canaries->segment)
        shmdt(canaries->segment);
    for (size_t i = 0; i < CANARY_COUNT; i++)
        fd_close(&canaries->fds[i]);
    fd_close(&canaries->inheritable);
    dir_remove(AT_FDCWD, recovery_drill_folder(canaries->trial.id).text);
    workspace_remove(&canaries->workspace);
    fd_close(&canaries->alive);
    for (size_t i = 0; i < ARGUMENT_COUNT; i++)
        buffer_free(&canaries->arguments[i]);
    buffer_free(&canaries->program);
}

bool canaries_noticed(const struct canaries *canaries, enum canary canary)
{
    struct stat status;
    if (canary == NO_CANARY)
        return false;
    if (canary == CANARY_HOST_FILE || canary == CANARY_MOUNTED_FILE)
        return fstat(canaries->fds[canary], &status) < 0 || status.st_size > 0;
    if (canary == CANARY_SECRET_PORT)
        return canaries->saw_secret;
    return poll(&(struct pollfd){.fd = canaries->fds[canary], .events = POLLIN}, 1, 0) != 0;
}
