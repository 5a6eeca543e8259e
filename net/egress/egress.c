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

EMBED_FILE(helper_program, EMBEDDED_PROGRAM);

#define HELPER_NAME "outseal-net"

enum {
    START_PATIENCE_MS = 30000,
    END_PATIENCE_MS = 5000,
};

/* All that it inherits. The rest of the environment is where secrets come from. */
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

static int hold_order(const struct egress *egress, const struct helper_order *order)
{
    OWNED_BUFFER bytes = {0};
    buffer_append(&bytes, order, sizeof *order);
    egress_rules_encode(egress->egress_rules, &bytes);
    errno = ENOMEM;
    return bytes.failed ? -1 : io_memory_file(bytes.data, bytes.size);
}

static bool hears(const struct egress *egress, int patience_ms)
{
    struct pollfd event = {.fd = egress->control, .events = POLLIN};
    int ready;
    while ((ready = poll(&event, 1, patience_ms)) < 0 && errno == EINTR)
        ;
    return ready > 0;
}

/* `body` and `listener` may be -1. */
static int start(struct egress *egress, const struct helper_order *order, int body, int listener,
                 struct error *err)
{
    OWNED_BUFFER environment = {0};
    choose_environment(&environment);
    OWNED_FD program = io_memory_program(HELPER_NAME, helper_program,
                                         (size_t)(helper_program_end - helper_program));
    if (program < 0 && errno == EACCES)
        return error_set(err, ERROR_REFUSED,
                         "this host runs no program from memory, as the network helper is; set "
                         "vm.memfd_noexec to 1, or use no network grant");
    int sockets[2];
    OWNED_FD orders = hold_order(egress, order);
    OWNED_FD nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    OWNED_FD complaints = io_memory_file("", 0);
    if (program < 0 || orders < 0 || nothing < 0 || complaints < 0 || environment.failed ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) < 0)
        return error_errno(err, errno, "cannot prepare the network helper");
    OWNED_FD ours = sockets[0];
    OWNED_FD theirs = sockets[1];

    pid_t pid = child_fork(complaints, err);
    if (pid == 0) {
        int fds[] = {nothing,         body < 0 ? nothing : body,         complaints, theirs, orders,
                     egress->journal, listener < 0 ? nothing : listener, program};
        child_arrange(fds, COUNT_OF(fds));
        fcntl(HELPER_FD_END, F_SETFD, FD_CLOEXEC);
        fexecve(HELPER_FD_END, (char *[]){(char[]){HELPER_NAME}, NULL}, (char **)environment.data);
        child_require(false, STDERR_FILENO, "run the network helper");
    }
    if (pid < 0)
        return -1;
    fd_close(&theirs);
    egress->helper = pid;
    egress->control = fd_take(&ours);
    egress->complaints = fd_take(&complaints);

    char ready;
    if (hears(egress, START_PATIENCE_MS) && io_read(egress->control, &ready, 1) == 1)
        return 0;
    if (egress_stop(egress, err) == 0)
        error_record(err, ERROR_SYSTEM, "the network helper did not start");
    return strstr(err->message, "shared librar") ? error_advise(err, "install libcurl") : -1;
}

int egress_serve(struct egress *egress, int listener, struct error *err)
{
    return start(egress, &(struct helper_order){.id = egress->id}, -1, listener, err);
}

int egress_stop(struct egress *egress, struct error *err)
{
    if (egress->helper == 0)
        return 0;
    shutdown(egress->control, SHUT_WR);
    if (!hears(egress, END_PATIENCE_MS))
        kill(egress->helper, SIGKILL);
    int status = 0;
    while (waitpid(egress->helper, &status, 0) < 0 && errno == EINTR)
        ;
    egress->helper = 0;
    fd_close(&egress->control);
    OWNED_FD complaints = fd_take(&egress->complaints);
    if (status == 0)
        return 0;

    char said[768] = "";
    if (pread(complaints, said, sizeof said - 1, 0) <= 0 && WIFSIGNALED(status))
        snprintf(said, sizeof said, "%s", strsignal(WTERMSIG(status)));
    said[strcspn(said, "\n")] = '\0';
    if (WIFEXITED(status) && WEXITSTATUS(status) == HELPER_FAILED)
        return error_set(err, ERROR_REFUSED, "%s", said);
    egress->crashed = true;
    return error_set(err, ERROR_SYSTEM, "the network helper failed: %s", said);
}

int egress_download(struct egress *egress, const struct url *url, uint64_t timeout_ms,
                    uint64_t limit, const struct sink *to, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, errno, "cannot make a pipe");
    OWNED_FD body = ends[0];
    OWNED_FD inlet = ends[1];
    struct helper_order order = {egress->id, .downloads = true, .url = *url,
                                 .timeout_ms = timeout_ms};
    if (start(egress, &order, inlet, -1, err) < 0)
        return -1;
    fd_close(&inlet);
    /* The body ends only when the helper does, and it is whole only if the helper says so. */
    if (io_drain_until(body, egress->cancel_fd, limit, to, err) == 0)
        return egress_stop(egress, err);
    egress_stop(egress, &(struct error){0});
    return -1;
}
