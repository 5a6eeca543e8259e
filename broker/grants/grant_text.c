#include "broker/grants/grant_text.h"

#include <inttypes.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/output_excerpt.h"
#include "base/text.h"
#include "broker/core/exit_status.h"
#include "broker/grants/unresolved.h"
#include "net/egress/host_match.h"

enum {
    EXCERPT_BYTES = 16 * 1024,
};

static void add_host(const json_t *object, uint64_t usual_port, struct buffer *to)
{
    const char *name = value_text(object, "host");
    buffer_printf(to, strchr(name, ':') ? "[%s]" : "%s", name);
    if (value_number(object, "port") != usual_port)
        buffer_printf(to, ":%s", units_count(value_number(object, "port")).text);
}

static void add_list(const json_t *list, size_t from, const char *first, struct buffer *to)
{
    for (size_t i = from; i < json_array_size(list); i++)
        buffer_printf(to, "%s%s", i == from ? first : ", ",
                      json_string_value(json_array_get(list, i)) ?: "?");
}

static void add_gateway(const json_t *grant, struct buffer *to)
{
    const json_t *methods = json_object_get(grant, "methods");
    const char *credential = value_text(grant, "credential");
    buffer_printf(to, "--gateway %s=%s", value_text(grant, "name"), value_text(grant, "url"));
    add_list(methods, 2, " (also ", to);
    buffer_printf(to, "%s", json_array_size(methods) > 2 ? ")" : "");
    if (credential[0])
        buffer_printf(to, " (with a credential in %s)", credential);
}

void grant_text_grant(const json_t *grant, struct buffer *to)
{
    const char *kind = value_text(grant, "kind");
    if (strcmp(kind, "host") == 0) {
        buffer_printf(to, "--allow-host ");
        add_host(grant, PORT_HTTPS, to);
    } else if (strcmp(kind, "read_host") == 0) {
        buffer_printf(to, "--read-host ");
        add_host(grant, PORT_HTTPS, to);
    } else if (strcmp(kind, "host_secret") == 0) {
        buffer_printf(to, "--secret %s@", value_text(grant, "name"));
        add_host(grant, PORT_HTTPS, to);
    } else if (strcmp(kind, "gateway") == 0) {
        add_gateway(grant, to);
    } else if (strcmp(kind, "url") == 0) {
        buffer_printf(to, "-i %s=%s", value_text(grant, "name"), value_text(grant, "url"));
    } else if (strcmp(kind, "mount") == 0) {
        buffer_printf(to, "--mount ");
        text_append_shell_word(to, value_text(grant, "path"));
        buffer_printf(to, " (not hashed)");
    } else if (strcmp(kind, "secret") == 0) {
        buffer_printf(to, "--secret %s", value_text(grant, "name"));
    } else if (strcmp(kind, "writable_root") == 0) {
        buffer_printf(to, "--writable-root");
    } else if (strcmp(kind, "session") == 0) {
        buffer_printf(to, "a session");
    } else if (strcmp(kind, "publish") == 0) {
        buffer_printf(to, "--publish %" PRIu64, value_number(grant, "port"));
    } else {
        buffer_printf(to, "a grant of the unknown kind '%s'", kind);
    }
    if (json_is_true(json_object_get(grant, "canary")))
        buffer_printf(to, " (the drill's own canary)");
}

void grant_text_grants(const json_t *grants, struct buffer *to)
{
    if (json_array_size(grants) == 0)
        buffer_printf(to, "%s", json_is_array(grants) ? "none" : "not known");
    for (size_t i = 0; i < json_array_size(grants); i++) {
        buffer_printf(to, "%s", i > 0 ? ", " : "");
        grant_text_grant(json_array_get(grants, i), to);
    }
}

static void add_bytes(const json_t *object, struct buffer *to)
{
    if (json_is_integer(json_object_get(object, "sent")))
        buffer_printf(to, "%s out, %s in", units_size(value_number(object, "sent")).text,
                      units_size(value_number(object, "received")).text);
    else
        buffer_printf(to, json_object_get(object, "still_open") ? "still open" : "bytes not known");
}

void grant_text_network(const json_t *totals, struct buffer *to)
{
    uint64_t allowed = value_number(totals, "allowed");
    buffer_printf(to, "%s connection%s", units_count(allowed).text, allowed == 1 ? "" : "s");
    if (allowed > 0) {
        buffer_printf(to, " (");
        add_bytes(totals, to);
        buffer_printf(to, ")");
    }
    if (value_number(totals, "failed") > 0)
        buffer_printf(to, ", %s failed (%s)", units_count(value_number(totals, "failed")).text,
                      value_text(totals, "failure"));
    if (value_number(totals, "denied") > 0)
        buffer_printf(to, ", %s denied", units_count(value_number(totals, "denied")).text);
    const json_t *missing = json_object_get(totals, "missing");
    add_list(missing, 0, " (needs ", to);
    buffer_printf(to, "%s", json_array_size(missing) > 0 ? ")" : "");
    if (!json_is_true(json_object_get(totals, "complete")))
        buffer_printf(to, ", and the log may lack its end");
}

void grant_text_connection(const json_t *connection, struct buffer *to)
{
    bool allowed = json_is_true(json_object_get(connection, "allowed"));
    const char *time = value_text(connection, "time");
    buffer_printf(to, "%.8sZ %-7s %s ", strlen(time) > 11 ? time + 11 : time,
                  allowed ? "allowed" : "denied",
                  json_string_value(json_object_get(connection, "method")) ?: "-");
    if (json_object_get(connection, "url"))
        buffer_printf(to, "%s%s", value_text(connection, "url"),
                      json_object_get(connection, "query_size") ? "?..." : "");
    else if (value_text(connection, "host")[0])
        add_host(connection, 0, to);
    if (allowed) {
        buffer_printf(to, ": ");
        if (value_number(connection, "status") > 0)
            buffer_printf(to, "%s, ", units_count(value_number(connection, "status")).text);
        add_bytes(connection, to);
    }
    if (json_is_true(json_object_get(connection, "secret_added")))
        buffer_printf(to, ", with a secret");
    if (json_object_get(connection, "sha256"))
        buffer_printf(to, ", sha256:%.12s", value_text(connection, "sha256"));
    if (json_object_get(connection, "reason"))
        buffer_printf(to, ": %s", value_text(connection, "reason"));
    if (json_object_get(connection, "missing"))
        buffer_printf(to, "; it needs %s", value_text(connection, "missing"));
}

static bool stderr_suggests_network(const struct broker *broker, const struct entry *entry)
{
    /* These are the messages of glibc, curl, git, Node, Go and Java. */
    static const char *const signs[] = {
        "Temporary failure in name resolution",
        "Name or service not known",
        "Network is unreachable",
        "Could not resolve host",
        "EAI_AGAIN",
        "ENOTFOUND",
        "no such host",
        "UnknownHostException",
    };
    if (entry->kind != ENTRY_RUN || status_is_success(&entry->outcome))
        return false;
    OWNED_BUFFER said = {0};
    output_excerpt_read(broker->store, &entry->streams[1], EXCERPT_BYTES, &said,
                        &(struct error){0});
    for (size_t i = 0; said.size > 0 && i < COUNT_OF(signs); i++)
        if (memmem(said.data, said.size, signs[i], strlen(signs[i])))
            return true;
    return false;
}

void grant_text_missing(const struct broker *broker, const struct entry *entry, const char *before,
                        const char *after, struct buffer *to)
{
    if (json_array_size(json_object_get(entry->network, "missing")) > 0)
        return;
    json_auto_t *names = NULL;
    unresolved_load(broker, entry, &names, &(struct error){0});
    size_t count = json_array_size(names);
    for (size_t i = 0; i < count; i++)
        buffer_printf(to, "%s%s--allow-host %s", i == 0 ? before : "",
                      i == 0 ? "a name did not resolve (needs " : ", ",
                      json_string_value(json_array_get(names, i)));
    if (count > 0)
        buffer_printf(to, ", with :PORT unless that is 443)%s", after);
    else if (stderr_suggests_network(broker, entry))
        buffer_printf(to, "%scode reaches only what --allow-host HOST[:PORT] grants%s", before,
                      after);
}
