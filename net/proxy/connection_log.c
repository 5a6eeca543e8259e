#include "net/proxy/connection_log.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/mutex.h"
#include "base/secret_mask.h"
#include "base/text.h"
#include "net/egress/journal.h"
#include "net/egress/proxy_protocol.h"

enum {
    NOTE_BYTES = 2048,
    SENT_POLL_MS = 2,
};

static struct {
    pthread_mutex_t lock; /* This guards the other fields, and the fields of every log. */
    const struct egress_rules *egress_rules;
    struct buffer hidden;
    struct connection_log *open;
    int64_t size;
    uint64_t denials;
    atomic_uint holds;
    int failure; /* This is the errno of a failed write, after which no connection is allowed. */
} journal = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void fail_journal(int cause)
{
    journal.failure = cause;
    dprintf(STDERR_FILENO, PROXY_CANNOT_LOG ": %s\n", strerror(cause));
}

void connection_logs_start(const struct egress_rules *egress_rules)
{
    json_object_seed(0);
    journal.egress_rules = egress_rules;
    buffer_append(&journal.hidden, egress_rules->secrets.data, egress_rules->secrets.size);
    buffer_append(&journal.hidden, egress_rules->credentials.data, egress_rules->credentials.size);
    journal.size = lseek(PROXY_FD_JOURNAL, 0, SEEK_END);
    if (journal.hidden.failed || journal.size < 0)
        fail_journal(journal.hidden.failed ? ENOMEM : errno);
}

/* The callers of write_line, write_unlisted and write_closing hold the lock. */

/* Writes `line` with the log's fields added, and releases it. */
static void write_line(json_t *line, const struct connection_log *log)
{
    bool made = line && (!log || json_object_update(line, log->fields) == 0);
    OWNED_MEMORY char *text = made ? json_dumps(line, JSON_COMPACT) : NULL;
    json_decref(line);
    if (journal.failure != 0)
        return;
    size_t size = text ? strlen(text) + 1 : 0;
    if (text)
        text[size - 1] = '\n';
    if (!text || io_write(PROXY_FD_JOURNAL, text, size) < 0)
        fail_journal(text ? errno : ENOMEM);
    journal.size += (int64_t)size;
}

static void write_unlisted(void)
{
    if (journal.denials > JOURNAL_MAX_DENIALS)
        write_line(json_pack("{sI}", "unlisted", (json_int_t)journal.denials - JOURNAL_MAX_DENIALS),
                   NULL);
}

static void write_closing(struct connection_log *log)
{
    if (log->number < 0 && ++journal.denials > JOURNAL_MAX_DENIALS) {
        uint64_t unlisted = journal.denials - JOURNAL_MAX_DENIALS;
        if ((unlisted & (unlisted - 1)) == 0)
            write_unlisted();
        return;
    }
    json_object_set_new(log->fields, "sent", json_integer((json_int_t)log->sent));
    json_object_set_new(log->fields, "received", json_integer((json_int_t)log->received));
    json_object_set_new(log->fields, "ms", json_integer((json_int_t)(clock_ms() - log->began)));
    write_line(json_pack("{sI}", "close", (json_int_t)log->number), log);
}

/* If `reason` is given, it is set in each log that is still sending. */
static bool any_is_sending(const char *reason)
{
    bool any = false;
    MUTEX_GUARD(&journal.lock);
    for (const struct connection_log *log = journal.open; log; log = log->next) {
        bool sending = log->sending;
        if (sending && reason)
            json_object_set_new(log->fields, "reason", json_string(reason));
        any |= sending;
    }
    return any;
}

void connection_logs_await_sent(unsigned max_ms)
{
    for (uint64_t end = clock_ms() + max_ms;
         (journal.holds > 0 || any_is_sending(NULL)) && clock_ms() < end;)
        clock_sleep_ms(SENT_POLL_MS);
    any_is_sending("the run ended before the server took all that was sent");
}

void connection_logs_hold(void)
{
    journal.holds++;
}

void connection_logs_release(void)
{
    journal.holds--;
}

void connection_logs_exit(int code)
{
    pthread_mutex_lock(&journal.lock);
    for (struct connection_log *log = journal.open; log; log = log->next)
        write_closing(log);
    write_unlisted();
    _exit(journal.failure == 0 ? code : PROXY_BROKEN);
}

void connection_log_begin(struct connection_log *log, const char *grant, const char *method,
                          const struct host *host, const struct url *url)
{
    *log = (struct connection_log){.number = -1, .began = clock_ms()};
    log->fields = json_pack("{ss ss? sn sn sn sb sn sn}", "time", clock_now().text, "grant", grant,
                            "method", "host", "port", "allowed", false, "sent", "received");
    if (method)
        connection_log_note(log, "method", method);
    if (host) {
        connection_log_hide_secret(log, host);
        connection_log_note(log, "host", host->name);
        connection_log_set(log, "port", json_integer(host->port));
    }
    if (!url)
        return;
    connection_log_note(log, "url", url_show(url).text);
    if (url->target[url_path_size(url)])
        connection_log_set(log, "query_size",
                           json_integer((json_int_t)strlen(url->target + url_path_size(url) + 1)));
}

int connection_log_open(struct connection_log *log, struct error *err)
{
    pthread_mutex_lock(&journal.lock);
    bool full = journal.size >= JOURNAL_FULL_BYTES;
    int64_t number = journal.size;
    if (!full) {
        json_object_set_new(log->fields, "allowed", json_true());
        write_line(json_pack("{sI}", "open", (json_int_t)number), log);
    }
    int failure = journal.failure;
    if (!full && failure == 0) {
        log->number = number;
        log->next = journal.open;
        journal.open = log;
    }
    pthread_mutex_unlock(&journal.lock);
    if (full)
        return connection_log_deny(log, err, NULL,
                                   "this run's network log is full; go on in a new run");
    return failure ? error_errno(err, failure, PROXY_CANNOT_LOG) : 0;
}

void connection_log_close(struct connection_log *log)
{
    if (log->began == 0)
        return;
    pthread_mutex_lock(&journal.lock);
    write_closing(log);
    for (struct connection_log **link = &journal.open; *link; link = &(*link)->next) {
        if (*link == log) {
            *link = log->next;
            break;
        }
    }
    pthread_mutex_unlock(&journal.lock);
    json_decref(TAKE(log->fields));
    buffer_free(&log->hidden);
    log->began = 0;
}

void connection_log_set(struct connection_log *log, const char *key, json_t *value)
{
    MUTEX_GUARD(&journal.lock);
    if (json_object_set_new(log->fields, key, value) < 0 && journal.failure == 0)
        fail_journal(ENOMEM);
}

void connection_log_hide_secret(struct connection_log *log, const struct host *host)
{
    size_t size;
    const char *part = egress_rules_find_secret(journal.egress_rules, host->name, &size);
    if (!part)
        return;
    /* Everything is masked in one pass, because masking one value could break up another. */
    if (log->hidden.size == 0)
        buffer_append(&log->hidden, journal.hidden.data, journal.hidden.size);
    buffer_append(&log->hidden, part, size);
    buffer_append_item(&log->hidden, "");
}

/* Logs a text with its secrets masked, and returns the masked text. The text may quote a server,
 * and therefore a credential. */
static const char *note_masked(struct connection_log *log, const char *key, const char *text,
                               struct buffer *noted)
{
    OWNED_BUFFER masked = {0};
    mask_append(log->hidden.size > 0 ? &log->hidden : &journal.hidden, &masked, text);
    text_append_escaped(noted, buffer_text(&masked),
                        masked.size < NOTE_BYTES ? masked.size : NOTE_BYTES);
    buffer_printf(noted, "%s", masked.size > NOTE_BYTES ? "..." : "");
    noted->failed |= masked.failed || log->hidden.failed;
    connection_log_set(log, key, noted->failed ? NULL : json_string(buffer_text(noted)));
    return buffer_text(noted);
}

void connection_log_note(struct connection_log *log, const char *key, const char *text)
{
    OWNED_BUFFER noted = {0};
    note_masked(log, key, text, &noted);
}

static void PRINTF_LIKE(4, 0) explain(struct connection_log *log, struct error *err,
                                      enum error_kind kind, const char *format, va_list args)
{
    /* The text is formatted in full, because a truncated secret would not be masked. */
    OWNED_MEMORY char *reason = NULL;
    OWNED_BUFFER noted = {0};
    if (vasprintf(&reason, format, args) < 0)
        reason = NULL;
    error_record(err, kind, "%s", note_masked(log, "reason", reason ?: "out of memory", &noted));
}

int connection_log_deny(struct connection_log *log, struct error *err, const char *missing,
                        const char *format, ...)
{
    va_list args;
    va_start(args, format);
    explain(log, err, ERROR_REFUSED, format, args);
    va_end(args);
    connection_log_set(log, "allowed", json_false());
    OWNED_BUFFER noted = {0};
    return missing ? error_advise(err, "it needs %s", note_masked(log, "missing", missing, &noted))
                   : -1;
}

int connection_log_fail(struct connection_log *log, struct error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    explain(log, err, ERROR_SYSTEM, format, args);
    va_end(args);
    return -1;
}

int connection_log_deny_host(struct connection_log *log, struct error *err, const struct host *host)
{
    return connection_log_deny(log, err, missing_grant_for_host(host).text, "%s is not granted",
                               host_format(host).text);
}

void connection_log_deny_malformed(const struct host *host, const struct error *why)
{
    OWNED_CONNECTION_LOG log = {0};
    connection_log_begin(&log, NULL, NULL, host, NULL);
    connection_log_note(&log, "reason", why->message);
}

struct missing_grant missing_grant_for_host(const struct host *host)
{
    struct missing_grant out;
    snprintf(out.text, sizeof out.text, "--allow-host %s",
             host_format_short(host, PORT_HTTPS).text);
    return out;
}
