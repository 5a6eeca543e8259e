/* What the page says of one entry: a line that is always shown, and the rest beneath it. */
#pragma once

#include "broker/core/broker.h"

/* Bytes that the page may still spend, so that it opens quickly however long the lineage is. The
 * newest entries come first, and so get them. */
struct allowance {
    uint64_t text;
    uint64_t images;
};

/* Damage to what they show is said in its place, and is no failure. */
int card_add_line(const struct broker *broker, const struct entry *entry, struct buffer *page,
                  struct error *err);
int card_add_body(const struct broker *broker, const struct entry *entry,
                  struct allowance *allowance, struct buffer *page, struct error *err);
