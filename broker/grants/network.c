#include "broker/grants/network.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#include "artifacts/receipt/json_values.h"
#include "base/lines.h"
#include "base/os/unix_listener.h"
#include "net/egress/journal.h"

#define JOURNALS "network"

enum {
    /* The proxy of a broker that has just died may still be writing its last records. */
    PROXY_EXIT_WAIT_MS = 3000,
    PROXY_POLL_MS = 5,
};

static json_t *describe_totals(const struct journal_totals *totals, bool is_trusted)
{
    return json_pack("{sI sI sI sI sI sI so so sb}", "allowed", (json_int_t)totals->allowed,
                     "failed", (json_int_t)totals->failed, "denied", (json_int_t)totals->denied,
                     "unlisted", (json_int_t)totals->unlisted, "sent", (json_int_t)totals->sent,
                     "received", (json_int_t)totals->received, "missing",
                     value_from_items(&totals->missing), "failure", value_or_null(totals->failure),
                     "complete", is_trusted && totals->whole);
}

/* Says which part of a journal to store, and what is known about its proxy. */
struct journal_part {
    int file; /* or -1 */
    struct journal_position from;
    struct journal_position *end; /* or NULL */
    bool is_live;
    bool is_trusted; /* This broker has seen no proxy process end abnormally. */
};

static int store_log(const struct broker *broker, const struct journal_part *part,
                     struct entry *entry, struct error *err)
{
    OWNED_WRITER writer = {.store = broker->store};
    struct sink sink = object_sink(&writer);
    struct journal_totals totals = {0};
    struct object log;
    OWNED_JOURNAL_POSITION unused = {0};
    bool stored =
        (part->file < 0 || journal_write_log(part->file, part->is_live, &part->from,
                                             part->end ?: &unused, &sink, &totals, err) == 0) &&
        object_finish(&writer, &log, err) == 0;
    json_auto_t *summary = describe_totals(&totals, part->is_trusted);
    buffer_free(&totals.missing);
    if (!stored || !summary)
        return stored ? error_memory(err) : error_wrap(err, "the network log");
    json_decref(entry->network);
    entry->network = TAKE(summary);
    entry->network_log = log.digest;
    return 0;
}

int network_seal_nothing(const struct broker *broker, struct entry *entry, struct error *err)
{
    return store_log(broker, &(struct journal_part){.file = -1}, entry, err);
}

int network_open_folder(const struct broker *broker)
{
    return dir_open(store_dir(broker->store), JOURNALS);
}

void network_remove_journal(const struct broker *broker, const char *id)
{
    OWNED_FD folder = network_open_folder(broker);
    if (folder >= 0)
        dir_remove(folder, id);
}

int network_begin(struct network *network, const struct broker *broker, const char *id,
                  const struct egress_rules *egress_rules, int cancel_fd, struct error *err)
{
    OWNED_FD folder = dir_ensure(store_dir(broker->store), JOURNALS, 0700);
    OWNED_FD journal =
        folder < 0 ? -1
                   : openat(folder, id, O_RDWR | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    /* Each proxy process inherits the lock, so the lock is free only when nothing can write any
     * more. */
    if (journal < 0 || flock(journal, LOCK_EX) < 0)
        return error_errno(err, errno, "cannot begin a log in %s/" JOURNALS,
                           store_path(broker->store));
    *network = (struct network){.broker = broker,
                                .id = id,
                                .egress = {.egress_rules = egress_rules,
                                           .journal = fd_take(&journal),
                                           .id = engine_host_id(),
                                           .cancel_fd = cancel_fd}};
    return 0;
}

int network_serve(struct network *network, int folder, struct error *err)
{
    if (!network->broker || !egress_rules_need_proxy(network->egress.egress_rules))
        return 0;
    OWNED_FD listener = unix_listener_open(folder, WORKSPACE_EGRESS, SOCK_STREAM);
    if (listener < 0)
        return error_errno(err, errno, "cannot make the egress socket");
    return egress_serve(&network->egress, listener, err);
}

/* Code finds "localhost" in /etc/hosts, so the name is listed with its address. */
static void add_host(const struct host *host, struct buffer *hosts)
{
    struct init_host listed = {.wildcard = host->wildcard,
                               .has_address = host->literal || host_is_loopback(host),
                               .port = host->port};
    struct address address = host->address;
    if (!host->literal)
        address_parse("127.0.0.1", &address);
    memcpy(&listed.address, &address, sizeof address);
    snprintf(listed.name, sizeof listed.name, strchr(host->name, ':') ? "[%s]" : "%s", host->name);
    /* The proxy itself is at this port of the loopback. */
    if (!host_is_loopback(host) || host->port != EGRESS_RULES_PORT)
        buffer_append(hosts, &listed, sizeof listed);
}

int network_list_hosts(const struct egress_rules *egress_rules, struct buffer *hosts,
                       struct error *err)
{
    OWNED_BUFFER granted = {0};
    egress_rules_list_hosts(egress_rules, &granted);
    /* The init takes the first host that has an address, and the proxy allows 127.0.0.1 wherever it
     * allows "localhost". So addresses come first. */
    BUFFER_EACH (const struct host, host, &granted)
        if (host->literal)
            add_host(host, hosts);
    BUFFER_EACH (const struct host, host, &granted)
        if (!host->literal)
            add_host(host, hosts);
    return buffer_check(&granted, err) < 0 ? -1 : buffer_check(hosts, err);
}

int network_seal(struct network *network, struct entry *entry, struct error *err)
{
    if (!network->broker)
        return 0;
    struct journal_part rest = {.file = network->egress.journal,
                                .from = network->sealed,
                                .is_trusted = !network->egress.crashed};
    return store_log(network->broker, &rest, entry, err);
}

int network_seal_so_far(const struct network *network, struct entry *entry,
                        struct journal_position *end, struct error *err)
{
    if (!network->broker)
        return 0;
    /* The journal is opened again, because the proxy shares the first descriptor's offset. */
    OWNED_FD folder = network_open_folder(network->broker);
    OWNED_FD journal = folder < 0 ? -1 : openat(folder, network->id, O_RDONLY | O_CLOEXEC);
    if (journal < 0)
        return error_errno(err, errno, "cannot read the network log");
    struct journal_part part = {.file = journal,
                                .from = network->sealed,
                                .end = end,
                                .is_live = true,
                                .is_trusted =
                                    egress_check(&network->egress, &(struct error){0}) == 0};
    return store_log(network->broker, &part, entry, err);
}

void network_mark_sealed(struct network *network, struct journal_position *end)
{
    journal_position_free(&network->sealed);
    network->sealed = *end;
    end->open = NULL;
}

void network_end(struct network *network, bool ended)
{
    if (!network->broker)
        return;
    egress_stop(&network->egress, &(struct error){0});
    if (ended)
        network_remove_journal(network->broker, network->id);
    fd_close(&network->egress.journal);
    journal_position_free(&network->sealed);
    network->broker = NULL;
}

int network_recover(const struct broker *broker, struct entry *entry, struct error *err)
{
    OWNED_FD folder = network_open_folder(broker);
    OWNED_FD journal =
        folder < 0 ? -1 : openat(folder, entry->self.id, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (journal < 0)
        return errno == ENOENT ? 0 : error_errno(err, errno, "cannot read the network log");
    for (uint64_t end = clock_ms() + PROXY_EXIT_WAIT_MS;
         flock(journal, LOCK_EX | LOCK_NB) < 0 && clock_ms() < end;)
        clock_sleep_ms(PROXY_POLL_MS);
    return store_log(broker, &(struct journal_part){.file = journal}, entry, err);
}

struct connection_visit {
    connection_visitor *visit;
    void *context;
};

static int visit_line(void *context, const char *line, size_t size, struct error *err)
{
    const struct connection_visit *visitor = context;
    json_auto_t *connection = NULL;
    if (value_parse(line, size, JSON_REJECT_DUPLICATES, &connection, NULL, err) < 0)
        return -1;
    if (!json_is_object(connection))
        return error_set(err, ERROR_DAMAGED, "a line is malformed");
    return visitor->visit(visitor->context, connection, err);
}

int network_visit(const struct broker *broker, const struct entry *entry, connection_visitor *visit,
                  void *context, struct error *err)
{
    /* A stored line is ASCII, where a character may take six bytes. */
    OWNED_LINES lines = {.visit = visit_line,
                         .context = &(struct connection_visit){visit, context},
                         .longest = 6 * JOURNAL_LINE_BYTES};
    struct sink sink = lines_sink(&lines);
    if (entry->network && object_read(broker->store, &entry->network_log, &sink, err) < 0)
        return error_wrap(err, "the network log of %s", entry->self.id);
    return 0;
}
