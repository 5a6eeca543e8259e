/* Turns the journal, the file in which the network proxy records a run's connections as they
 * happen, into the network log and totals that are signed with the run's record. The journal has
 * one JSON object on each line. A connection is written there before it is made, so the journal
 * names everything that left the container even if a process is killed. There are three kinds of
 * line.
 *
 * {"open": N, ...} is written before a name is looked up. N is the offset of the line.
 *
 * {"close": N, ...} repeats the fields when connection N ends. N is -1 for a denial that opened no
 * connection.
 *
 * {"unlisted": K} counts the denials beyond JOURNAL_MAX_DENIALS. It is written each time K doubles,
 * and once at the end. */
#pragma once

#include <jansson.h>

#include "base/io.h"

enum {
    JOURNAL_FULL_BYTES = 32 * 1024 * 1024, /* Beyond this size, connections are denied. */
    JOURNAL_MAX_BYTES = 2 * JOURNAL_FULL_BYTES,
    JOURNAL_LINE_BYTES = 32 * 1024,
    JOURNAL_MAX_DENIALS = 1000, /* Further denials that opened nothing are only counted. */
    JOURNAL_MAX_MISSING = 8,
};

struct journal_totals {
    uint64_t allowed;
    uint64_t failed; /* This counts the allowed connections that no server answered. */
    uint64_t denied;
    uint64_t unlisted; /* This counts the denials that have no line of their own. */
    uint64_t sent;
    uint64_t received;
    struct buffer missing; /* This lists the first few grants that denials asked for. */
    char failure[256];     /* This is the reason of the first failed connection. */
    bool whole;            /* Every line was readable, and every connection was closed. */
};

/* A place between two lines of a journal. Zeroed, it is the start. */
struct journal_position {
    uint64_t offset;
    uint64_t unlisted; /* This is the last count of unlisted denials before the place. */
    json_t *open;      /* This maps the number of each open connection to its fields, or is NULL. */
};

#define OWNED_JOURNAL_POSITION OWNED(journal_position_free) struct journal_position

void journal_position_free(struct journal_position *position);

/* Writes the network log, which has one line for each connection and no "open" or "close" field.
 * The log has every connection that was open at any time since `from`, and `end` gets the journal's
 * end. If the journal `is_live`, the proxy is still running, so a connection that is open is marked
 * as "still_open", and is not a fault. */
int journal_write_log(int file, bool is_live, const struct journal_position *from,
                      struct journal_position *end, const struct sink *to,
                      struct journal_totals *totals, struct error *err);
