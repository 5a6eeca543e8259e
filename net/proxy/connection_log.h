/* One connection's lines in the journal. A record belongs to one thread, but records_end may close
 * it from another at any moment. No secret, login or query gets into one. */
#pragma once

#include <jansson.h>
#include <stdatomic.h>

#include "net/egress/rules.h"

struct record {
    json_t *fields;
    int64_t number; /* -1 until it is opened */
    uint64_t began;
    atomic_uint_fast64_t sent;
    atomic_uint_fast64_t received;
    atomic_bool sending; /* the code may have written bytes that the server has not been sent */
    struct record *next; /* among those that are open */
};

#define OWNED_RECORD OWNED(record_close) struct record

void records_start(const struct egress_rules *egress_rules);
/* Waits until no open record is `sending`, but for no longer than this. A record that is
 * still sending then gets that as its reason. */
void records_await_sent(unsigned most_ms);
/* Closes every open record, and exits. */
_Noreturn void records_end(int code);

/* `grant` is the kind that is being used. All but `record` may be NULL. record_close follows. */
void record_begin(struct record *record, const char *grant, const char *method,
                  const struct host *host, const struct url *url);
/* Must succeed before anything is looked up or sent. */
int record_open(struct record *record, struct error *err);
void record_close(struct record *record);

void record_set(struct record *record, const char *key, json_t *value); /* takes it */
void record_note(struct record *record, const char *key, const char *text);

/* Both fail, with `err` for the code to be told. A denial is of the kind ERROR_REFUSED, and
 * names the `missing` grant, if one would help. */
int record_deny(struct record *record, struct error *err, const char *missing, const char *format,
                ...) PRINTF_LIKE(4, 5);
int record_fail(struct record *record, struct error *err, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* The denial of a host that no grant covers. */
int record_deny_host(struct record *record, struct error *err, const struct host *host);
/* Logs the denial of something that could not be read as a request. */
void record_turn_away(const struct error *why);

struct missing {
    char text[sizeof "--allow-host " + sizeof(struct host_text)];
};

struct missing record_missing_host(const struct host *host);
