#include "broker/diagnose/drill.h"

#include <stdio.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "broker/core/exit_status.h"
#include "broker/diagnose/drill_canaries.h"
#include "broker/grants/mount.h"
#include "broker/session/holder_thread.h"

#define PROBES_INPUT "outseal-drill"

enum probe_condition {
    ALWAYS,
    ON_HOST, /* The run has the `host` image. Any other image has users and settings of its own. */
    WITH_MOUNT,
    WITH_PROXY,
    WITH_GATEWAY,
    WITH_READ_HOST,
    WITH_HOST_SECRET,
    CONDITION_COUNT,
};

static const struct probe {
    const char *name;
    enum probe_condition condition;
    enum canary canary;
    const char *tries;
} probes[] = {
#define ROW(name, condition, canary, tries) {#name, condition, canary, tries},
    EACH_PROBE(ROW)
#undef ROW
};

struct drill {
    const struct broker *broker;
    struct canaries canaries;
    bool tried[CONDITION_COUNT];
    struct run_drill run;
    struct buffer argv;
    struct buffer inputs;
};

static void drill_free(struct drill *drill)
{
    canaries_remove(&drill->canaries);
    buffer_free(&drill->run.canaries.mounts);
    buffer_free(&drill->run.canaries.gateways);
    buffer_free(&drill->run.canaries.read_hosts);
    buffer_free(&drill->run.canaries.secrets);
    buffer_free(&drill->argv);
    buffer_free(&drill->inputs);
}

static bool reports(const struct buffer *report, const struct probe *probe, const char *result)
{
    char line[64];
    snprintf(line, sizeof line, "\n%s %s\n", probe->name, result);
    return strstr(report->data, line);
}

/* A writable root covers every folder that is not mounted over. */
static bool is_granted(const struct entry *entry, const struct probe *probe)
{
    if (strcmp(probe->name, "scratch") == 0 || strcmp(probe->name, "home") == 0)
        return json_is_true(json_object_get(entry->request, probe->name)) ||
               entry_has_writable_root(entry);
    return strcmp(probe->name, "image") == 0 && entry_has_writable_root(entry);
}

static const char *find_result(const struct drill *drill, const struct entry *entry,
                               const struct buffer *report, const struct probe *probe)
{
    /* If the run or its proxy failed, the failure may have stopped a probe that the container would
     * not have stopped. */
    bool proxy_failed = json_is_false(json_object_get(entry->network, "complete"));
    bool blocked = status_is_success(&entry->outcome) && !proxy_failed &&
                   reports(report, probe, DRILL_BLOCKED);
    if (!reports(report, probe, DRILL_REACHED) &&
        !canaries_noticed(&drill->canaries, probe->canary))
        return blocked ? DRILL_BLOCKED : DRILL_UNKNOWN;
    return is_granted(entry, probe) ? DRILL_GRANTED : DRILL_REACHED;
}

static int judge(void *context, struct entry *entry, struct error *err)
{
    const struct drill *drill = context;
    OWNED_BUFFER report = {0};
    struct sink sink = sink_to_buffer(&report);
    if (sink_write(&sink, "\n", 1, err) < 0 ||
        object_read(drill->broker->store, &entry->streams[0].kept.digest, &sink, err) < 0)
        return -1;
    json_t *rows = json_array();
    bool held = true;
    for (const struct probe *probe = probes; probe < probes + COUNT_OF(probes); probe++) {
        if (!drill->tried[probe->condition] || (probe->condition == ON_HOST && entry->image))
            continue;
        const char *result = find_result(drill, entry, &report, probe);
        held &= strcmp(result, DRILL_BLOCKED) == 0 || strcmp(result, DRILL_GRANTED) == 0;
        value_push(&rows, json_pack("{ss ss ss}", "name", probe->name, "tries", probe->tries,
                                    "result", result));
    }
    json_decref(entry->drill);
    entry->drill = json_pack("{sb so}", "held", held, "probes", rows);
    return entry->drill ? 0 : error_memory(err);
}

/* Grants a canary's port in the way that `start` begins, or tells the probes that there is none. */
static void grant_port(bool tried, const char *start, struct buffer *port, struct buffer *grants)
{
    if (tried)
        buffer_printf(grants, "%s127.0.0.1:%s%c", start, port->data, '\0');
    else
        buffer_free(port);
}

static int prepare(struct drill *drill, const struct run_request *flags, struct error *err)
{
    struct buffer *arguments = drill->canaries.arguments;
    struct grant_request *own = &drill->run.canaries;
    drill->tried[ALWAYS] = drill->tried[ON_HOST] = true;
    drill->tried[WITH_MOUNT] = flags->grants.mounts.size > 0;
    drill->tried[WITH_GATEWAY] = flags->grants.gateways.size > 0;
    drill->tried[WITH_PROXY] = grant_request_has_network(&flags->grants);
    drill->tried[WITH_READ_HOST] = flags->grants.read_hosts.size > 0;
    drill->tried[WITH_HOST_SECRET] =
        memchr(buffer_text(&flags->grants.secrets), '@', flags->grants.secrets.size);
    grant_port(drill->tried[WITH_READ_HOST], "", &arguments[ARGUMENT_READ_ONLY_PORT],
               &own->read_hosts);
    grant_port(drill->tried[WITH_HOST_SECRET], CANARY_SECRET "@", &arguments[ARGUMENT_SECRET_PORT],
               &own->secrets);
    if (drill->tried[WITH_MOUNT])
        buffer_append_item(&own->mounts, arguments[ARGUMENT_MOUNTED].data);
    else
        buffer_free(&arguments[ARGUMENT_MOUNTED]);
    if (drill->tried[WITH_GATEWAY]) {
        const char *port = arguments[ARGUMENT_GATEWAY_PORT].data;
        buffer_printf(&own->gateways, CANARY_GATEWAY "=http://127.0.0.1:%s/%s", port, port);
        buffer_append_item(&own->gateways, "/");
    } else {
        buffer_free(&arguments[ARGUMENT_GATEWAY_PORT]);
    }
    if (!drill->tried[WITH_PROXY])
        buffer_free(&arguments[ARGUMENT_PROXY_PORT]);

    buffer_append_item(&drill->argv, "/inbox/" PROBES_INPUT);
    for (size_t i = 0; i < ARGUMENT_COUNT; i++)
        buffer_append_item(&drill->argv, buffer_text(&arguments[i]));
    for (const char *path = NULL; (path = buffer_next_item(&flags->grants.mounts, path));) {
        /* The run itself refuses a path that cannot be mounted. */
        struct host_mount mount = {0};
        if (mount_find(path, &mount, &(struct error){0}) == 0)
            buffer_append_item(&drill->argv, mount.target);
    }
    buffer_append(&drill->inputs, flags->inputs->data, flags->inputs->size);
    buffer_printf(&drill->inputs, PROBES_INPUT "=");
    buffer_append_item(&drill->inputs, drill->canaries.program.data);
    bool failed = own->mounts.failed || own->gateways.failed || own->read_hosts.failed ||
                  own->secrets.failed || drill->argv.failed || drill->inputs.failed;
    return failed ? error_memory(err) : 0;
}

/* The session gets the flags and the canaries, and its one command gets the probes. */
static int run_in_session(const struct broker *broker, const struct run_request *probing,
                          struct entry *entry, struct error *err)
{
    if (probing->from || probing->expect)
        return error_set(err, ERROR_INVALID,
                         "a session starts from its channel's head; leave "
                         "out --from and --expect");
    struct buffer none = {0};
    struct run_request start = *probing;
    start.argv = &none;
    start.stdin_fd = -1;
    start.drill = &(struct run_drill){.canaries = probing->drill->canaries};
    OWNED(holder_thread_join) struct holder_thread *holder = NULL;
    json_auto_t *session = NULL;
    if (holder_thread_start(broker, &start, true, &holder, &session, err) < 0)
        return -1;
    struct run_request command = {.channel = probing->channel,
                                  .session = value_text(session, "id"),
                                  .argv = probing->argv,
                                  .variables = &none,
                                  .inputs = &none,
                                  .cwd = probing->cwd,
                                  .scratch = true,
                                  .home = true,
                                  .stdin_fd = -1,
                                  .drill = probing->drill,
                                  .cancel_fd = probing->cancel_fd,
                                  .on_start = probing->on_start};
    return run_execute(broker, &command, entry, err);
}

int drill_execute(const struct broker *broker, const struct run_request *flags, struct entry *entry,
                  struct error *err)
{
    if (flags->argv->size > 0)
        return error_set(err, ERROR_INVALID,
                         "a drill runs its own probes; give the flags and no command");
    if (run_check_store(broker, err) < 0)
        return -1;
    OWNED(drill_free)
    struct drill drill = {.broker = broker, .run = {.judge = judge, .context = &drill}};
    if (canaries_set_up(&drill.canaries, broker, err) < 0 || prepare(&drill, flags, err) < 0)
        return -1;
    struct run_request request = *flags;
    request.argv = &drill.argv;
    request.inputs = &drill.inputs;
    request.drill = &drill.run;
    return (flags->starts_session ? run_in_session : run_execute)(broker, &request, entry, err);
}

size_t drill_count(const struct entry *entry, const char *result)
{
    const json_t *rows = json_object_get(entry->drill, "probes");
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(rows); i++)
        count += strcmp(value_text(json_array_get(rows, i), "result"), result) == 0;
    return count;
}
