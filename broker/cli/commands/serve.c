/* Implements the commands `serve` and `mcp`. */
#include <limits.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#include "broker/cli/cluster_flags.h"
#include "broker/cli/run_flags.h"
#include "broker/grants/venv.h"
#include "broker/http/server.h"
#include "broker/mcp/server.h"

enum {
    MIN_DEFAULT_WORKERS = 4,
    DEFAULT_PODS = 64,
    MAX_WORKERS = 512,
    MAX_QUEUE = 10000,
};

static int read_number(const struct arguments *arguments, const char *flag,
                       int (*parse)(const char *, uint64_t *, struct error *), uint64_t least,
                       uint64_t most, uint64_t *value, struct error *err)
{
    if (arguments_number(arguments, flag, parse, value, err) < 0)
        return -1;
    if (*value < least)
        return error_set(err, ERROR_INVALID, "--%s must be more than 0", flag);
    if (*value > most)
        return error_set(err, ERROR_INVALID, "--%s can be at most %s", flag,
                         units_count(most).text);
    return 0;
}

/* The owner is watched through a pidfd. PR_SET_PDEATHSIG would end the server with the thread that
 * started it, and a pipe would be kept open by the owner's forks. */
static int find_owner(const struct arguments *arguments, int *pidfd, struct error *err)
{
    uint64_t pid = 0;
    if (!arguments_value(arguments, "owner"))
        return 0;
    if (read_number(arguments, "owner", units_parse_count, 1, INT_MAX, &pid, err) < 0)
        return -1;
    *pidfd = (int)syscall(SYS_pidfd_open, (pid_t)pid, 0);
    return *pidfd < 0 ? error_errno(err, errno, "--owner: cannot watch process %d", (int)pid) : 0;
}

static int serve(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    struct run_request terms;
    OWNED_FD owner = -1;
    struct cluster cluster = {0};
    int clustered = cluster_flags_read(arguments, &cluster.settings, err);
    if (clustered < 0 || find_owner(arguments, &owner, err) < 0)
        return -1;
    uint64_t workers = clustered ? DEFAULT_PODS : 2 * (uint64_t)get_nprocs();
    struct server_settings settings = {
        .listen = arguments_value(arguments, "listen"),
        .certificate = arguments_value(arguments, "tls-cert"),
        .key = arguments_value(arguments, "tls-key"),
        .insecure_http = arguments_has(arguments, "insecure-http"),
        .workers = workers < MIN_DEFAULT_WORKERS ? MIN_DEFAULT_WORKERS
                   : workers > MAX_WORKERS       ? MAX_WORKERS
                                                 : workers,
        .queue = 256,
        .max_upload = 4 * GIB,
        .idle_timeout_ms = 30000,
        .drain_ms = owner < 0 ? 30000 : 0,
        .parent = owner,
        .terms = &terms,
    };
    if (!settings.listen)
        return error_set(err, ERROR_INVALID,
                         "say where, as in --listen 127.0.0.1:8080 or --listen unix:PATH");
    if (!settings.certificate != !settings.key)
        return error_set(err, ERROR_INVALID, "TLS needs both --tls-cert and --tls-key");
    if (run_flags_read(arguments, &terms, err) < 0 ||
        read_number(arguments, "workers", units_parse_count, 1, MAX_WORKERS, &settings.workers,
                    err) < 0 ||
        read_number(arguments, "queue", units_parse_count, 0, MAX_QUEUE, &settings.queue, err) <
            0 ||
        read_number(arguments, "max-upload", units_parse_size, 1, UINT64_MAX, &settings.max_upload,
                    err) < 0 ||
        read_number(arguments, "client-timeout", units_parse_time, 1, UINT64_MAX,
                    &settings.idle_timeout_ms, err) < 0 ||
        read_number(arguments, "drain", units_parse_time, 0, UINT64_MAX, &settings.drain_ms, err) <
            0)
        return -1;
    terms.cluster = clustered ? &cluster : NULL;
    return server_run(broker, &settings, err);
}

static const struct flag serve_flags[] = {
    {"listen", "ADDRESS", .help = "HOST:PORT, where port 0 picks a free one, or unix:PATH"},
    {"tls-cert", "PEM", .help = "Serve HTTPS with this certificate and its chain"},
    {"tls-key", "PEM", .help = "The certificate's private key"},
    {"insecure-http", .help = "Allow plain HTTP beyond the loopback, as behind a proxy with TLS"},
    {"workers", "N", .help = "Runs at once (twice the CPUs and at least 4; 64 in a cluster)"},
    {"queue", "N", .help = "Runs that one caller may have beyond that number (256)"},
    {"max-upload", "SIZE", .help = "The largest file or tar (4G)"},
    {"client-timeout", "TIME", .help = "How long a client may be idle or too slow (30s)"},
    {"drain", "TIME", .help = "After SIGTERM, how long runs may go on (30s)"},
    {"owner", "PID", .help = "End with this process, and let the socket's user grant as 'run' may"},
    {"kubernetes", .help = "Carry out each run as a Job of a cluster"},
    CLUSTER_FLAGS,
    ENV_FLAG,
    GRANT_FLAGS,
    CONTAINER_FLAGS,
    {0},
};

_Static_assert(COUNT_OF(serve_flags) <= MAX_FLAGS, "raise MAX_FLAGS");

const struct command command_serve = {
    .name = "serve",
    .operands = "--listen HOST:PORT|unix:PATH",
    .summary = "Serve the store over HTTP",
    .details =
        "Over TCP every caller needs a token. The flags from --env on apply to every run of every\n"
        "caller, and a limit that is given is also the most that a caller can ask for.\n\n"
        "  outseal token create ci --prefix ci\n"
        "  outseal serve --listen 127.0.0.1:8080\n"
        "  OUTSEAL_TOKEN=... outseal --remote http://127.0.0.1:8080 run -c ci/job -- uname\n",
    .flags = serve_flags,
    .execute = serve,
    .remote = REMOTE_IGNORED,
    .new_store = NEW_STORE_TOLD_WHEN_READY,
};

static int mcp(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    struct run_request terms;
    if (run_flags_read(arguments, &terms, err) < 0)
        return -1;
    bool has_sessions = arguments_has(arguments, "session");
    RUN_FIELD_EACH (field)
        if (!has_sessions && field->use == RUN_FIELD_FOR_SESSION_START &&
            arguments_has(arguments, field->flag))
            return error_set(err, ERROR_INVALID, "--%s is about a session; add --session",
                             field->flag);
    struct mcp_settings settings = {
        .terms = &terms, .has_sessions = has_sessions, .venv = arguments_value(arguments, "venv")};
    if (!settings.venv)
        return mcp_serve(broker, &settings, err);

    if (terms.image && strcmp(terms.image, "host") != 0)
        return error_set(err, ERROR_INVALID,
                         "--venv needs this host's own libraries; leave out --image");
    OWNED_BUFFER mounts = {0};
    OWNED_BUFFER variables = {0};
    buffer_append(&mounts, buffer_text(&terms.grants.mounts), terms.grants.mounts.size);
    buffer_append(&variables, buffer_text(terms.variables), terms.variables->size);
    if (venv_add(settings.venv, terms.home && terms.scratch, &mounts, &variables, err) < 0)
        return error_wrap(err, "--venv");
    terms.grants.mounts = mounts;
    terms.variables = &variables;
    return mcp_serve(broker, &settings, err);
}

static const struct flag mcp_flags[] = {
    {"channel", "NAME", "The model sees only this channel, and those beneath it", .letter = 'c'},
    {"session", .help = "Keep a container alive between calls, and offer background commands"},
    RUN_SESSION_FIELDS(RUN_ROW_AS_FLAG),
    RUN_INPUT_FIELDS(RUN_ROW_AS_FLAG),
    {"venv", "DIR", .help = "Run Python from this virtual environment, mounted read-only"},
    ENV_FLAG,
    GRANT_FLAGS,
    CONTAINER_FLAGS,
    {0},
};

_Static_assert(COUNT_OF(mcp_flags) <= MAX_FLAGS, "raise MAX_FLAGS");

const struct command command_mcp = {
    .name = "mcp",
    .operands = "",
    .summary = "Give a model tools to run code with, over MCP on stdin and stdout",
    .details =
        "Without -c, each client has its own channel for each working folder, "
        "mcp-CLIENT/NAME-HASH.\n"
        "The flags apply to every run, and the model cannot widen them. Configure a client "
        "with:\n\n"
        "  {\"mcpServers\": {\"outseal\": {\"command\": \"outseal\", \"args\": [\"mcp\"]}}}\n",
    .flags = mcp_flags,
    .execute = mcp,
    .new_store = NEW_STORE_TOLD_WHEN_READY,
};
