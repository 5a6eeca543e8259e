/* Lists the stored content that an entry names, apart from its two states and its artifact.
 * Verification, export, fsck and garbage collection all work from this list, so content that is
 * added here is checked, carried and kept by all of them. */
#pragma once

#include "artifacts/receipt/entry.h"

/* The parts of an entry's content differ in when they may be absent. A prune releases every part
 * but the records, and a bundle may omit the parts from PART_INPUTS on. */
enum entry_part {
    PART_RECORDS, /* long lists, the network log and the inbox's own node */
    PART_CODE,
    PART_INPUTS, /* including stdin */
    PART_LOGS,
    PART_ENV,
    PART_HOME,   /* no entry has a home folder yet */
    PART_STATES, /* the files and artifacts of states other than a bundle's head */
    PART_COUNT,
};

/* Sets of parts are masks. */
#define PART(part) (1U << (part))
#define OPTIONAL_PARTS (PART(PART_COUNT) - PART(PART_INPUTS))

/* Adds optional parts to a mask, from their names with commas between them. */
int entry_parts_parse(const char *names, unsigned *parts, struct error *err);
json_t *entry_parts_to_json(unsigned parts);
/* These append the parts' names as `export --with` takes them, and a description for people. */
void entry_parts_append_names(unsigned parts, struct buffer *to);
void entry_parts_append_words(unsigned parts, struct buffer *to);

struct entry_content {
    enum entry_part part;
    const char *name; /* for messages */
    struct digest digest;
    bool is_folder;                 /* the digest is a tree's, and otherwise an object's */
    const struct entry_stream *log; /* set for stdout and stderr themselves */
    enum variable_setter setter;    /* for PART_ENV */
};

typedef int entry_content_visitor(void *context, const struct entry_content *content,
                                  struct error *err);

/* An error gets the name of the object that failed. A folder's visitor must name the path. */
int entry_visit_content(const struct entry *entry, entry_content_visitor *visit, void *context,
                        struct error *err);
