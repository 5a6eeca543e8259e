/* Defines the six limits of a run: time, memory, CPUs, processes, disk space and the size of the
 * output that is kept. A table gives each limit's flag, default and bounds, and says how it is
 * parsed and printed. */
#pragma once

#include <stddef.h>

#include "base/units.h"

enum limit {
    LIMIT_TIMEOUT,     /* milliseconds */
    LIMIT_MEMORY,      /* bytes */
    LIMIT_CPUS,        /* thousandths of a CPU */
    LIMIT_PIDS,        /* processes and threads */
    LIMIT_OUTBOX_SIZE, /* bytes on the volume */
    LIMIT_LOG_SIZE,    /* bytes kept of stdout, and of stderr */
    LIMIT_COUNT,
};

struct limits {
    uint64_t of[LIMIT_COUNT];
};

struct limit_rule {
    const char *flag;
    const char *field; /* the limit's name in receipts and JSON */
    uint64_t default_value;
    uint64_t least;
    uint64_t most;
    int (*parse)(const char *text, uint64_t *value, struct error *err);
    struct units_text (*format)(uint64_t value);
};

extern const struct limit_rule limit_rules[LIMIT_COUNT];

struct limits limits_default(void);
int limits_parse(struct limits *limits, enum limit which, const char *text, struct error *err);
