/* REFs: CHANNEL, an id or a prefix of one, either with ~N after it; and REF:PATH. */
#pragma once

#include "broker/broker.h"

/* Fills a zeroed entry, whose signature has been checked, as has that of each step to it. */
int ref_resolve(const struct broker *broker, const char *ref, struct entry *entry,
                struct error *err);

struct location {
    struct entry entry;
    struct buffer path; /* from the state's root, with no "." or doubled slash */
    struct tree_item item;
};

#define OWNED_LOCATION OWNED(location_free) struct location

void location_free(struct location *location);
/* Takes REF or REF:PATH. A path may be written as the code saw it, from /outbox. */
int ref_locate(const struct broker *broker, const char *text, struct location *location,
               struct error *err);
