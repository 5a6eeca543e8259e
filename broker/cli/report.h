/* Entries in words, for people. */
#pragma once

#include <stdio.h>

#include "broker/broker.h"

/* "exit 0", "timeout", "put" and the like. */
struct verdict {
    char text[48];
};

struct verdict report_verdict(const struct entry *entry);

/* What a new entry did, in one line that begins with `prefix`. */
int report_summary(const struct broker *broker, const struct entry *entry, FILE *to,
                   const char *prefix, struct error *err);
int report_row(const struct broker *broker, const struct entry *entry, struct error *err);
int report_in_full(const struct broker *broker, const struct entry *entry, struct error *err);
int report_as_json(const struct broker *broker, const struct entry *entry, struct error *err);
