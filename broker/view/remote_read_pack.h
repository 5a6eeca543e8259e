/* Packs the stored objects that one read needs, such as a listing or a file, into a tar for a
 * remote client. With that tar and the signed record of the step that it reads, the client can make
 * the read itself and check every byte, and so need not trust the server. */
#pragma once

#include "broker/core/broker.h"

/* Each part holds what the functions beside it read. */
enum read_pack_part {
    READ_PACK_ENTRY,       /* describe_entry, describe_counts and script_read */
    READ_PACK_SUMMARY,     /* describe_granted and script_read */
    READ_PACK_LISTING,     /* retrieve_listing */
    READ_PACK_FILE,        /* retrieve_bytes */
    READ_PACK_TREE,        /* retrieve_files */
    READ_PACK_CHANGES,     /* retrieve_changes */
    READ_PACK_PATCH,       /* patch_select */
    READ_PACK_WHOLE_PATCH, /* patch_select, with the ignored files */
    READ_PACK_OUTPUT,      /* run_output_write */
    READ_PACK_CELL_OUTPUT, /* describe_cell_find_output, whose index takes the place of the path */
    READ_PACK_PARTS,
};

extern const char *const read_pack_part_names[READ_PACK_PARTS];
int read_pack_find_part(const char *name, enum read_pack_part *part, struct error *err);

struct read_request {
    enum read_pack_part part;
    const char *where; /* REF[:PATH] */
    enum state_tree tree;
    const char *since; /* for changes or a patch, the REF to compare with, or NULL for the parent */
};

int read_pack_write(const struct broker *broker, const struct read_request *read,
                    const struct sink *to, struct error *err);
