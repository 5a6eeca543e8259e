/* The journal: the network log as the helper writes it, one JSON object a line, and ahead of what
 * it describes, so that whoever is killed, nothing has left that it does not name.
 *
 *   {"open": N, ...}    before a name is looked up; N is where this line begins
 *   {"close": N, ...}   the whole record, at its end; N is -1 for a denial that opened nothing
 *   {"unlisted": K}     how many denials were past the bound so far; K doubles, until the last */
#pragma once

#include <jansson.h>

#include "base/io.h"

enum {
    JOURNAL_FULL_BYTES = 32 * 1024 * 1024, /* from here on, nothing more is allowed */
    JOURNAL_MAX_BYTES = 2 * JOURNAL_FULL_BYTES,
    JOURNAL_LINE_BYTES = 32 * 1024,
    JOURNAL_MAX_DENIALS = 1000, /* of those that opened nothing; the rest are only counted */
    JOURNAL_MAX_MISSING = 8,
};

struct journal_totals {
    uint64_t allowed;
    uint64_t failed; /* among those allowed: no server ever answered */
    uint64_t denied;
    uint64_t unlisted; /* among those denied */
    uint64_t sent;
    uint64_t received;
    struct buffer missing; /* the first few grants that denials named, as a list of strings */
    char failure[256];     /* why the first one failed */
    bool whole;            /* every line could be read, and all that opened had closed */
};

/* Writes the log that is signed: one line for each connection, without "open" or "close". */
int journal_fold(int file, const struct sink *to, struct journal_totals *totals, struct error *err);
