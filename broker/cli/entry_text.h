/* Entries in words, for people. */
#pragma once

#include <stdio.h>

#include "broker/core/broker.h"

struct units_text present_entries(uint64_t count); /* "1 entry" */

/* What a new entry did, in one line that begins with `prefix`. */
int present_summary(const struct broker *broker, const struct entry *entry, FILE *to,
                    const char *prefix, struct error *err);
int present_row(const struct broker *broker, const struct entry *entry, struct error *err);
void present_drill(const struct entry *entry, const char *margin); /* its table, if it has one */
int present_in_full(const struct broker *broker, const struct entry *entry, struct error *err);
int present_as_json(const struct broker *broker, const struct entry *entry, struct error *err);
