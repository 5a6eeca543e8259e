/* Records one connection through the network proxy: where it went, how many bytes passed, and why
 * it was denied or failed. The lines go to the journal, the file from which a run's signed network
 * log is made (see net/egress/journal.h). No secret, login or query string is written. Each
 * connection log belongs to one thread, but connection_logs_exit may close it from another thread
 * at any moment. */
#pragma once

#include <jansson.h>
#include <stdatomic.h>

#include "net/egress/rules.h"

struct connection_log {
    json_t *fields;
    struct buffer hidden; /* These parts of names are masked in this log, as secrets are. */
    int64_t number;       /* This is the offset of the "open" line, or -1 before there is one. */
    uint64_t began;
    atomic_uint_fast64_t sent;
    atomic_uint_fast64_t received;
    atomic_bool sending; /* The code may have written bytes that have not yet gone to the server. */
    struct connection_log *next; /* This links the logs that are open. */
};

#define OWNED_CONNECTION_LOG OWNED(connection_log_close) struct connection_log

void connection_logs_start(const struct egress_rules *egress_rules);
/* Waits up to `max_ms` until no open log is `sending`. Any log that is still sending then gets a
 * reason that says so. */
void connection_logs_await_sent(unsigned max_ms);
/* Between these two calls connection_logs_await_sent waits, so that a thread can find out whether
 * it has something to log. */
void connection_logs_hold(void);
void connection_logs_release(void);
/* Closes every open log, and exits the process. */
_Noreturn void connection_logs_exit(int code);

/* Starts a log in memory. `grant` names the kind of grant that is used. Every argument but `log`
 * may be NULL. connection_log_close must follow. */
void connection_log_begin(struct connection_log *log, const char *grant, const char *method,
                          const struct host *host, const struct url *url);
/* Writes the "open" line. This must succeed before any name is looked up or any byte is sent. */
int connection_log_open(struct connection_log *log, struct error *err);
void connection_log_close(struct connection_log *log);

/* Sets a field, and takes over the reference to `value`. */
void connection_log_set(struct connection_log *log, const char *key, json_t *value);
/* From now on, masks whatever part of this host's name gives away a secret. connection_log_begin
 * does this for its own host. */
void connection_log_hide_secret(struct connection_log *log, const struct host *host);
/* Sets a field to a text, with any secrets in it masked. */
void connection_log_note(struct connection_log *log, const char *key, const char *text);

/* Both functions log a reason, put it in `err` for the code to be told, and return -1. A denial has
 * the kind ERROR_REFUSED. `missing` names the grant that would allow the connection, or is NULL. */
int connection_log_deny(struct connection_log *log, struct error *err, const char *missing,
                        const char *format, ...) PRINTF_LIKE(4, 5);
int connection_log_fail(struct connection_log *log, struct error *err, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Denies a host that no grant covers. */
int connection_log_deny_host(struct connection_log *log, struct error *err,
                             const struct host *host);
/* Logs the denial of something that could not be read as a request. `host` is the host of the
 * tunnel in which it came, or NULL. */
void connection_log_deny_malformed(const struct host *host, const struct error *why);

struct missing_grant {
    char text[sizeof "--allow-host " + sizeof(struct host_text)];
};

struct missing_grant missing_grant_for_host(const struct host *host);
