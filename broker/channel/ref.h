/* REFs: CHANNEL, an id or a prefix of one, either with ~N after it; and REF:PATH. */
#pragma once

#include "broker/core/broker.h"

enum {
    REF_LEAST_DIGITS = 6,
};

int ref_check(const char *ref, struct error *err); /* only its form */
/* Fills a zeroed entry, whose signature has been checked, as has that of each step to it. */
int ref_resolve(const struct broker *broker, const char *ref, struct entry *entry,
                struct error *err);

/* Appends a path as it is in a state: with no /outbox before it, and no "." or doubled slash. */
int ref_tidy_path(const char *given, struct buffer *to, struct error *err);

struct location {
    struct entry entry;
    struct buffer path; /* tidied */
    struct tree_item item;
};

#define OWNED_LOCATION OWNED(location_free) struct location

void location_free(struct location *location);
/* Takes REF or REF:PATH. A path may be written as the code saw it, from /outbox. */
int ref_locate(const struct broker *broker, const char *text, struct location *location,
               struct error *err);
