/* The stored objects that one read needs, as a tar. With the entry's receipt, a client can then
 * make that read itself, and check every byte as the broker would. */
#pragma once

#include "broker/core/broker.h"

enum excerpt_part {
    EXCERPT_ENTRY,   /* what describe_entry and describe_counts read */
    EXCERPT_SUMMARY, /* describe_granted */
    EXCERPT_LISTING, /* retrieve_listing */
    EXCERPT_FILE,    /* retrieve_bytes */
    EXCERPT_TREE,    /* retrieve_files */
    EXCERPT_CHANGES, /* retrieve_changes */
    EXCERPT_PARTS,
};

extern const char *const excerpt_part_names[EXCERPT_PARTS];
int excerpt_find_part(const char *name, enum excerpt_part *part, struct error *err);

/* `where` is REF[:PATH]. Changes are those `since` another REF. */
int excerpt_write(const struct broker *broker, enum excerpt_part part, const char *where,
                  const char *since, const struct sink *to, struct error *err);
