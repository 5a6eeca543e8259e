/* Lists every piece of stored content that an entry refers to. An entry is the signed record of a
 * run or of another operation on a store. Each piece has a role, which says what it is to the
 * entry, and belongs to a part, such as the inputs or the logs, which says whether it may be
 * deleted to free space or left out of an export.
 *
 * Verification, export, fsck and garbage collection all work from this one list. To give entries a
 * new kind of file or folder, list it in entry_content.c with the role ROLE_ATTACHMENT, as inputs
 * and logs are listed. Verification and fsck will then check it, export will include it, and
 * garbage collection will keep it. */
#pragma once

#include "artifacts/receipt/entry.h"

/* An entry's content is divided into parts, which differ in when they may be absent. A prune
 * releases every part but the records, and a bundle may omit the parts from PART_INPUTS on. */
enum entry_part {
    PART_RECORDS, /* long lists, the network log and the inbox's own node */
    PART_CODE,
    PART_INPUTS, /* including stdin */
    PART_LOGS,
    PART_ENV,
    PART_HOME,   /* the home and the root */
    PART_STATES, /* the files and artifacts of states other than a bundle's head */
    PART_COUNT,
};

/* A set of parts is a bit mask. */
#define PART(part) (1U << (part))
#define OPTIONAL_PARTS (PART(PART_COUNT) - PART(PART_INPUTS))

/* Parses a comma-separated list of the names of optional parts, and adds the parts to a mask. */
int entry_parts_parse(const char *names, unsigned *parts, struct error *err);
json_t *entry_parts_to_json(unsigned parts);
/* Appends the parts' names as `export --with` takes them. */
void entry_parts_append_names(unsigned parts, struct buffer *to);
/* Appends a description of the parts for people to read. */
void entry_parts_append_words(unsigned parts, struct buffer *to);

/* A role says what a piece of content is to its entry. The roles are bits, and can be combined. */
enum entry_role {
    ROLE_PARENT_STATE = 1 << 0, /* the outbox that the entry started from */
    ROLE_STATE = 1 << 1,        /* the outbox that the entry left */
    ROLE_ARTIFACT = 1 << 2,     /* the tar of the difference between the two states */
    /* An attachment is a file or folder that needs no rule beyond those of its part, such as an
     * input, a log, a long list, or the home or root that the entry left. */
    ROLE_ATTACHMENT = 1 << 3,
    /* The image is the tree that a run had as its root file system, or that a state's root holds
     * changes to. No bundle carries it. */
    ROLE_IMAGE = 1 << 4,
};

#define EVERY_ROLE (~0U)

struct entry_content {
    enum entry_role role;
    enum entry_part part;
    const char *name; /* for messages; valid only during the visit */
    enum hold kind;   /* whether the digest is that of an object, a tree or a tar */
    struct digest digest;
    const struct entry_stream *log; /* set for stdout and stderr, but not for their excerpts */
    enum variable_setter setter;    /* set for PART_ENV */
};

typedef int entry_content_visitor(void *context, const struct entry_content *content,
                                  struct error *err);

/* Visits the entry's content that has one of `roles`, in the order of the roles above. If the visit
 * of an object fails, the error is prefixed with the object's name. */
int entry_visit_references(const struct entry *entry, unsigned roles,
                           entry_content_visitor *visitor, void *context, struct error *err);
/* Visits only the entry's attachments. */
int entry_visit_attachments(const struct entry *entry, entry_content_visitor *visitor,
                            void *context, struct error *err);
