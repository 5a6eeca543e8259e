/* Resolves a REF, which is the text by which a user names an entry, the signed record of one step.
 *
 * A REF is the name of a channel (a named series of steps), an entry's id or digest or the start of
 * either, optionally followed by ~N for N steps back. REF:PATH names a file or folder among the
 * files that the entry ended with. */
#pragma once

#include "broker/core/broker.h"

enum {
    REF_LEAST_DIGITS = 6,
};

#define REF_DIGEST_PREFIX "sha256:"

/* Returns whether the name is this id, or enough of its start. */
bool ref_begins_id(const char *name, const char *id);
bool ref_is_digest(const char *ref);
/* Returns the length of the REF with which a text of the form REF or REF:PATH begins. */
size_t ref_size(const char *text);
int ref_check(const char *ref, struct error *err); /* Checks only the syntax. */
/* Fills a zeroed entry. The signatures of that entry and of each entry on the way to it are
 * checked. */
int ref_resolve(const struct broker *broker, const char *ref, struct entry *entry,
                struct error *err);

/* Appends a path in the form that a state uses, with no leading /outbox, no "." and no doubled
 * slash. */
int ref_normalize_path(const char *given, struct buffer *to, struct error *err);

struct location {
    struct entry entry;
    enum state_tree tree;
    struct buffer path; /* The path is normalized. */
    struct tree_item item;
};

#define OWNED_LOCATION OWNED(location_free) struct location

void location_free(struct location *location);
/* Looks up REF or REF:PATH in one of the state's trees. The path may be written as the code saw
 * it, beginning with /outbox or /home/sandbox. */
int ref_locate(const struct broker *broker, const char *text, enum state_tree tree,
               struct location *location, struct error *err);
