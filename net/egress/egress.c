#include "net/egress/egress.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/embed.h"
#include "base/os/child.h"
#include "net/egress/proxy_protocol.h"

EMBED_FILE(proxy_program, EMBEDDED_PROGRAM);

#define PROXY_PROCESS_NAME "outseal-net"

enum {
    START_TIMEOUT_MS = 30000,
    EXIT_TIMEOUT_MS = 5000,
    MAX_AUTHORITY_BYTES = 256 * 1024,
};

/* The proxy inherits only these variables, because the others may hold secrets. */
static const char *const inherited[] = {
    "http_proxy",   "https_proxy",     "all_proxy",     "no_proxy",    "SSL_CERT_FILE",
    "SSL_CERT_DIR", "CURL_CA_BUNDLE",  "RES_OPTIONS",   "LOCALDOMAIN", "OPENSSL_CONF",
    "ASAN_OPTIONS", "LD_LIBRARY_PATH", "UBSAN_OPTIONS",
};

static void choose_environment(struct buffer *pointers)
{
    for (char **variable = environ; *variable; variable++) {
        size_t size = strcspn(*variable, "=");
        for (size_t i = 0; i < COUNT_OF(inherited); i++)
            if (strncasecmp(*variable, inherited[i], size) == 0 && !inherited[i][size])
                buffer_append(pointers, variable, sizeof *variable);
    }
    buffer_append(pointers, &(char *){NULL}, sizeof(char *));
}

static int write_config(const struct egress *egress, const struct proxy_config *config)
{
    OWNED_BUFFER bytes = {0};
    buffer_append(&bytes, config, sizeof *config);
    egress_rules_encode(egress->egress_rules, &bytes);
    errno = ENOMEM;
    return bytes.failed ? -1 : io_memory_file(bytes.data, bytes.size);
}

static bool wait_for_control(const struct egress *egress, int timeout_ms)
{
    struct pollfd event = {.fd = egress->control, .events = POLLIN};
    int ready;
    while ((ready = poll(&event, 1, timeout_ms)) < 0 && errno == EINTR)
        ;
    return ready > 0;
}

/* `body` and `listener` may be -1. */
static int start(struct egress *egress, const struct proxy_config *config, int body, int listener,
                 struct error *err)
{
    OWNED_BUFFER environment = {0};
    choose_environment(&environment);
    OWNED_FD program = io_memory_program(PROXY_PROCESS_NAME, proxy_program,
                                         (size_t)(proxy_program_end - proxy_program));
    if (program < 0 && errno == EACCES)
        return error_set(err, ERROR_REFUSED,
                         "this host runs no program from memory, as the network helper is; set "
                         "vm.memfd_noexec to 1, or use no network grant");
    int sockets[2];
    OWNED_FD config_file = write_config(egress, config);
    OWNED_FD null_device = open("/dev/null", O_RDWR | O_CLOEXEC);
    OWNED_FD error_file = io_memory_file("", 0);
    if (program < 0 || config_file < 0 || null_device < 0 || error_file < 0 || environment.failed ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) < 0)
        return error_errno(err, errno, "cannot prepare the network helper");
    OWNED_FD ours = sockets[0];
    OWNED_FD theirs = sockets[1];

    pid_t pid = child_fork(error_file, err);
    if (pid == 0) {
        int fds[] = {
            null_device,     body < 0 ? null_device : body,         error_file, theirs, config_file,
            egress->journal, listener < 0 ? null_device : listener, program};
        child_set_descriptors(fds, COUNT_OF(fds));
        fcntl(PROXY_FD_END, F_SETFD, FD_CLOEXEC);
        fexecve(PROXY_FD_END, (char *[]){(char[]){PROXY_PROCESS_NAME}, NULL},
                (char **)environment.data);
        child_require(false, STDERR_FILENO, "run the network helper");
    }
    if (pid < 0)
        return -1;
    fd_close(&theirs);
    egress->pid = pid;
    egress->control = fd_take(&ours);
    egress->error_file = fd_take(&error_file);
    return 0;
}

int egress_await_ready(struct egress *egress, struct buffer *authority, struct error *err)
{
    char block[4096];
    ssize_t size;
    if (egress->pid == 0)
        return 0;
    while (authority->size < MAX_AUTHORITY_BYTES && wait_for_control(egress, START_TIMEOUT_MS) &&
           (size = read(egress->control, block, sizeof block)) > 0) {
        buffer_append(authority, block, strnlen(block, (size_t)size));
        if (block[size - 1] == '\0')
            return buffer_check(authority, err);
    }
    if (egress_stop(egress, err) == 0)
        error_record(err, ERROR_SYSTEM, "the network helper did not start");
    return -1;
}

int egress_serve(struct egress *egress, int listener, struct error *err)
{
    return start(egress, &(struct proxy_config){.id = egress->id}, -1, listener, err);
}

int egress_check(const struct egress *egress, struct error *err)
{
    if (egress->pid == 0)
        return 0;
    char said[768] = "";
    const char *cause = pread(egress->error_file, said, sizeof said - 1, 0) > 0
                            ? strstr(said, PROXY_CANNOT_LOG)
                            : NULL;
    if (!cause && !wait_for_control(egress, 0))
        return 0;
    cause = cause ?: "it has ended";
    return error_set(err, ERROR_SYSTEM, "the network helper failed: %.*s",
                     (int)strcspn(cause, "\n"), cause);
}

int egress_stop(struct egress *egress, struct error *err)
{
    if (egress->pid == 0)
        return 0;
    shutdown(egress->control, SHUT_WR);
    if (!wait_for_control(egress, EXIT_TIMEOUT_MS))
        kill(egress->pid, SIGKILL);
    int status = 0;
    child_wait(egress->pid, &status);
    egress->pid = 0;
    fd_close(&egress->control);
    OWNED_FD error_file = fd_take(&egress->error_file);
    if (status == 0)
        return 0;

    char message[768] = "";
    if (pread(error_file, message, sizeof message - 1, 0) <= 0 && WIFSIGNALED(status))
        snprintf(message, sizeof message, "%s", strsignal(WTERMSIG(status)));
    message[strcspn(message, "\n")] = '\0';
    if (WIFEXITED(status) && WEXITSTATUS(status) == PROXY_FAILED)
        return error_set(err, ERROR_REFUSED, "%s", message);
    egress->crashed = true;
    return error_set(err, ERROR_SYSTEM, "the network helper failed: %s", message);
}

int egress_download(struct egress *egress, const struct url *url, uint64_t timeout_ms,
                    uint64_t limit, const struct sink *to, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, errno, "cannot make a pipe");
    OWNED_FD body = ends[0];
    OWNED_FD body_writer = ends[1];
    struct proxy_config config = {
        .id = egress->id, .downloads = true, .url = *url, .timeout_ms = timeout_ms};
    OWNED_BUFFER no_authority = {0};
    if (start(egress, &config, body_writer, -1, err) < 0 ||
        egress_await_ready(egress, &no_authority, err) < 0)
        return -1;
    fd_close(&body_writer);
    /* The body ends only when the proxy exits, and is complete only if the proxy exits with 0. */
    if (io_drain_until(body, egress->cancel_fd, limit, to, err) == 0)
        return egress_stop(egress, err);
    egress_stop(egress, &(struct error){0});
    return -1;
}
