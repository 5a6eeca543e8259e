#include "net/proxy/connection_log.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/mask.h"
#include "base/text.h"
#include "net/egress/journal.h"
#include "net/egress/proxy_protocol.h"

enum {
    NOTE_BYTES = 2048,
    SENT_POLL_MS = 2,
};

static struct {
    pthread_mutex_t lock; /* over the rest, and the fields of every record */
    struct buffer hidden;
    struct record *open;
    int64_t size;
    uint64_t denials;
    int failure; /* the errno of a write, after which nothing is allowed */
} journal = {.lock = PTHREAD_MUTEX_INITIALIZER};

void records_start(const struct egress_rules *egress_rules)
{
    json_object_seed(0);
    buffer_append(&journal.hidden, egress_rules->secrets.data, egress_rules->secrets.size);
    buffer_append(&journal.hidden, egress_rules->credentials.data, egress_rules->credentials.size);
    journal.size = lseek(HELPER_FD_JOURNAL, 0, SEEK_END);
    journal.failure = journal.hidden.failed ? ENOMEM : journal.size < 0 ? errno : 0;
}

/* From here to record_begin, the caller holds the lock. */

/* Takes `line`, and writes it with the record's fields added. */
static void write_line(json_t *line, const struct record *record)
{
    bool made = line && (!record || json_object_update(line, record->fields) == 0);
    OWNED_MEMORY char *text = made ? json_dumps(line, JSON_COMPACT) : NULL;
    json_decref(line);
    if (journal.failure != 0)
        return;
    size_t size = text ? strlen(text) + 1 : 0;
    if (text)
        text[size - 1] = '\n';
    if (!text || io_write(HELPER_FD_JOURNAL, text, size) < 0)
        journal.failure = text ? errno : ENOMEM;
    journal.size += (int64_t)size;
}

static void write_unlisted(void)
{
    if (journal.denials > JOURNAL_MAX_DENIALS)
        write_line(json_pack("{sI}", "unlisted", (json_int_t)journal.denials - JOURNAL_MAX_DENIALS),
                   NULL);
}

static void write_closing(struct record *record)
{
    if (record->number < 0 && ++journal.denials > JOURNAL_MAX_DENIALS) {
        uint64_t unlisted = journal.denials - JOURNAL_MAX_DENIALS;
        if ((unlisted & (unlisted - 1)) == 0)
            write_unlisted();
        return;
    }
    json_object_set_new(record->fields, "sent", json_integer((json_int_t)record->sent));
    json_object_set_new(record->fields, "received", json_integer((json_int_t)record->received));
    json_object_set_new(record->fields, "ms",
                        json_integer((json_int_t)(clock_ms() - record->began)));
    write_line(json_pack("{sI}", "close", (json_int_t)record->number), record);
}

/* If `verdict` is given, it becomes the reason of each record that is still sending. */
static bool any_is_sending(const char *verdict)
{
    bool any = false;
    pthread_mutex_lock(&journal.lock);
    for (const struct record *record = journal.open; record; record = record->next) {
        bool sending = record->sending;
        if (sending && verdict)
            json_object_set_new(record->fields, "reason", json_string(verdict));
        any |= sending;
    }
    pthread_mutex_unlock(&journal.lock);
    return any;
}

void records_await_sent(unsigned most_ms)
{
    for (uint64_t end = clock_ms() + most_ms; any_is_sending(NULL) && clock_ms() < end;)
        clock_sleep_ms(SENT_POLL_MS);
    any_is_sending("the run ended before the server took all that was sent");
}

void records_end(int code)
{
    pthread_mutex_lock(&journal.lock);
    for (struct record *record = journal.open; record; record = record->next)
        write_closing(record);
    write_unlisted();
    if (journal.failure == 0)
        _exit(code);
    if (code == 0)
        dprintf(STDERR_FILENO, "cannot write the network log: %s\n", strerror(journal.failure));
    _exit(HELPER_BROKEN);
}

void record_begin(struct record *record, const char *grant, const char *method,
                  const struct host *host, const struct url *url)
{
    *record = (struct record){.number = -1, .began = clock_ms()};
    record->fields =
        json_pack("{ss ss? sn sn sn sb sn sn}", "time", clock_now().text, "grant", grant, "method",
                  "host", "port", "allowed", false, "sent", "received");
    if (method)
        record_note(record, "method", method);
    if (host) {
        record_note(record, "host", host->name);
        record_set(record, "port", json_integer(host->port));
    }
    if (!url)
        return;
    record_note(record, "url", url_show(url).text);
    if (url->target[url_path_size(url)])
        record_set(record, "query_size",
                   json_integer((json_int_t)strlen(url->target + url_path_size(url) + 1)));
}

int record_open(struct record *record, struct error *err)
{
    pthread_mutex_lock(&journal.lock);
    bool full = journal.size >= JOURNAL_FULL_BYTES;
    int64_t number = journal.size;
    if (!full) {
        json_object_set_new(record->fields, "allowed", json_true());
        write_line(json_pack("{sI}", "open", (json_int_t)number), record);
    }
    int failure = journal.failure;
    if (!full && failure == 0) {
        record->number = number;
        record->next = journal.open;
        journal.open = record;
    }
    pthread_mutex_unlock(&journal.lock);
    if (full)
        return record_deny(record, err, NULL, "this run's network log is full; go on in a new run");
    return failure ? error_errno(err, failure, "cannot write the network log") : 0;
}

void record_close(struct record *record)
{
    if (record->began == 0)
        return;
    pthread_mutex_lock(&journal.lock);
    write_closing(record);
    for (struct record **link = &journal.open; *link; link = &(*link)->next) {
        if (*link == record) {
            *link = record->next;
            break;
        }
    }
    pthread_mutex_unlock(&journal.lock);
    json_decref(TAKE(record->fields));
    record->began = 0;
}

void record_set(struct record *record, const char *key, json_t *value)
{
    pthread_mutex_lock(&journal.lock);
    if (json_object_set_new(record->fields, key, value) < 0 && journal.failure == 0)
        journal.failure = ENOMEM;
    pthread_mutex_unlock(&journal.lock);
}

/* Notes a text, and gives it back as it was noted: it may quote a server, and so a credential. */
static const char *note_and_tell(struct record *record, const char *key, const char *text,
                                 struct buffer *told)
{
    OWNED_BUFFER masked = {0};
    mask_append(&journal.hidden, &masked, text);
    text_append_escaped(told, buffer_text(&masked),
                        masked.size < NOTE_BYTES ? masked.size : NOTE_BYTES);
    buffer_printf(told, "%s", masked.size > NOTE_BYTES ? "..." : "");
    told->failed |= masked.failed;
    record_set(record, key, told->failed ? NULL : json_string(buffer_text(told)));
    return buffer_text(told);
}

void record_note(struct record *record, const char *key, const char *text)
{
    OWNED_BUFFER told = {0};
    note_and_tell(record, key, text, &told);
}

static void PRINTF_LIKE(4, 0) explain(struct record *record, struct error *err,
                                      enum error_kind kind, const char *format, va_list args)
{
    /* Whole, since a secret that was cut short would not be masked. */
    OWNED_MEMORY char *reason = NULL;
    OWNED_BUFFER told = {0};
    if (vasprintf(&reason, format, args) < 0)
        reason = NULL;
    error_record(err, kind, "%s",
                 note_and_tell(record, "reason", reason ?: "out of memory", &told));
}

int record_deny(struct record *record, struct error *err, const char *missing, const char *format,
                ...)
{
    va_list args;
    va_start(args, format);
    explain(record, err, ERROR_REFUSED, format, args);
    va_end(args);
    record_set(record, "allowed", json_false());
    OWNED_BUFFER told = {0};
    return missing
               ? error_advise(err, "it needs %s", note_and_tell(record, "missing", missing, &told))
               : -1;
}

int record_fail(struct record *record, struct error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    explain(record, err, ERROR_SYSTEM, format, args);
    va_end(args);
    return -1;
}

int record_deny_host(struct record *record, struct error *err, const struct host *host)
{
    return record_deny(record, err, record_missing_host(host).text, "%s is not granted",
                       host_format(host).text);
}

void record_turn_away(const struct error *why)
{
    OWNED_RECORD record = {0};
    record_begin(&record, NULL, NULL, NULL, NULL);
    record_note(&record, "reason", why->message);
}

struct missing record_missing_host(const struct host *host)
{
    struct missing out;
    snprintf(out.text, sizeof out.text, "--allow-host %s",
             host_format_short(host, PORT_HTTPS).text);
    return out;
}
