/* Defines an entry, which is the record of one operation on a store, such as running a command,
 * adding files or forking a channel. It says what was asked for, which files the operation started
 * from and left, and how it ended. An entry is encoded as a JSON statement (statement.h) and
 * signed, and the statement with its signature is the entry's receipt (receipt.h). */
#pragma once

#include <jansson.h>

#include "artifacts/crypto/key.h"
#include "artifacts/tree/tree.h"
#include "base/clock.h"

enum {
    ENTRY_ID_DIGITS = 24,
    ORIGIN_DIGITS = 32,
    CHANNEL_MAX = 128,
    INPUT_NAME_MAX = 128,
    /* A log that is longer than this also has an excerpt, of this size. */
    LOG_EXCERPT_BYTES = 64 * 1024,
};

#define ENTRY_ID_PREFIX "run_"

enum entry_kind {
    ENTRY_RUN,
    ENTRY_PUT,
    ENTRY_FORK,
    ENTRY_RESET,
    ENTRY_IMPORT,
    ENTRY_KEY,
    ENTRY_PRUNE,
    ENTRY_MERGE,
    ENTRY_DROP,
    ENTRY_RENAME,
    /* This kind is from a later version of Outseal, so only the fields that all kinds share are
     * read. */
    ENTRY_UNKNOWN,
};

/* A link refers to an entry. The digest identifies the entry, and the id is its short name. A link
 * with an empty id refers to nothing. */
struct entry_link {
    char id[sizeof ENTRY_ID_PREFIX + ENTRY_ID_DIGITS];
    struct digest digest;
};

struct entry_input {
    char name[INPUT_NAME_MAX + 1];
    enum node_type type;
    struct digest digest;
    struct entry_link from; /* the entry that it was taken from, if any */
    /* The input is the request's code, which every bundle carries. */
    bool is_code;
};

/* Says who set an environment variable, which decides who may read its value. */
enum variable_setter {
    SETTER_OPERATOR, /* with `serve -e` or `mcp -e` */
    SETTER_CALLER,
    SETTER_COUNT,
};

/* Names the trees of files that make up a state. Every state has an outbox. Home is /home/sandbox,
 * and root holds the changes that runs have made to their image. */
enum state_tree {
    STATE_OUTBOX,
    STATE_HOME,
    STATE_ROOT,
    STATE_TREE_COUNT,
};

/* Describes the log of a run's stdout or stderr. */
struct entry_stream {
    struct object kept;
    uint64_t produced;
    struct digest whole; /* the digest of all that was produced */
    /* If this is set, `kept` holds only the head and the tail, with a marker between them. */
    bool cut;
    bool has_excerpt;
    /* The excerpt is an object that holds the first and the last bytes of `kept`, in equal
     * halves. */
    struct digest excerpt;
};

struct entry_outcome {
    char status[24];
    int exit_code;
    int signal; /* or 0 */
    char error[sizeof(struct error)];
    uint64_t wall_ms;
    uint64_t cpu_ms;
    uint64_t peak_memory;
};

struct entry {
    struct entry_link self; /* the digest is set once the entry is signed */
    enum entry_kind kind;
    /* This is the version of the statement that the entry was read from, or 0 for a new entry. */
    unsigned version;
    /* The statement has a dependency or byproduct from a later version of Outseal. */
    bool names_unknown_content;
    /* The origin is the random id of the store whose log holds the entry. */
    char origin[ORIGIN_DIGITS + 1];
    uint64_t log_index;
    struct digest log_root;        /* the Merkle root of the entries before this one */
    char channel[CHANNEL_MAX + 1]; /* or empty */
    /* An entry has advanced its channel if it became the channel's head. `previous` is the head
     * before the entry, and `parent` is the entry whose state it started from. */
    bool advanced;
    struct entry_link previous;
    struct entry_link parent;
    struct entry_link merged; /* a merge's second parent */
    /* If the entry starts a new history under a name that was used before, this is the drop that
     * ended the earlier history. */
    struct entry_link after_drop;
    struct timestamp started;
    struct timestamp finished;

    struct digest parent_state;
    struct digest state; /* the outbox */
    struct optional_digest parent_home;
    struct optional_digest home;
    struct optional_digest parent_root;
    struct optional_digest root;
    /* Says which of the parent's trees this entry's store lacked, because a bundle had left them
     * out. A run starts with an empty home in place of such a home. See state_tree.h. */
    bool parent_omitted[STATE_TREE_COUNT];
    struct digest artifact;
    json_t *files; /* the written files that the statement lists as subjects */
    bool files_complete;
    json_t *skipped; /* a list, or the digest of a stored list; see value_spill */
    uint64_t skipped_count;

    /* These say what was asked for and how it was enforced. They are signed exactly as the broker
     * wrote them. */
    json_t *request;
    json_t *execution;

    /* This is a run's image, or the image that the root of any entry's state belongs to. It is as
     * image_to_resource or image_to_pin gives it, or NULL for the host's own files. */
    json_t *image;

    /* The next fields are set only for runs. */
    struct entry_input *inputs;
    size_t input_count;
    struct digest inbox;
    bool has_stdin;
    struct digest stdin_digest;
    /* The stored values of each setter's variables; see broker/grants/private_variables.h. */
    struct optional_digest values[SETTER_COUNT];
    struct entry_stream streams[2]; /* stdout, stderr */
    struct entry_outcome outcome;
    struct entry_link replays; /* the run that this run replayed, if any */
    json_t *network;           /* the totals of the network log, or NULL */
    struct digest network_log;
    struct optional_digest unresolved; /* the names that the code looked up without a grant */
    struct optional_digest cell;       /* the result, if the run was a cell; see cell_result.h */
    json_t *drill;                     /* the table of results, if the run was a drill */

    /* The statement does not hold these fields. They say who signed the entry, and which import
     * brought it into this store, if any did. */
    struct key_id signer;
    bool imported;
    struct digest import;
};

#define OWNED_ENTRY OWNED(entry_free) struct entry

void entry_free(struct entry *entry);
/* Sets the kind and origin of a zeroed entry, and gives it a new id and a start time. */
void entry_start(struct entry *entry, enum entry_kind kind, const char *origin);
bool entry_id_is_valid(const char *id);
/* Refuses an entry that names unknown content. A check would pass over that content, gc would
 * delete it, and a replay would run without it. */
int entry_check_understood(const struct entry *entry, struct error *err);
bool entry_has_grants(const struct entry *entry);
/* Returns whether the entry is a run that had a home. Runs of version 1 had none. */
bool entry_sees_home(const struct entry *entry);
bool entry_has_writable_root(const struct entry *entry);
/* Returns a new reference to the image that the entry's state pins, or NULL if the state has no
 * root. What another store says of an image's files and variables is only a claim, so the pin of an
 * imported entry is given without them. */
json_t *entry_pinned_image(const struct entry *entry);
/* Returns the link to the entry that a run's image was committed from, which may be unset. */
struct entry_link entry_image_source(const struct entry *entry);
/* Returns the link to the last entry that had advanced the channel's name. That is `previous`,
 * unless the entry starts a history or a rename has brought one from another name. */
const struct entry_link *entry_follows(const struct entry *entry);
/* Returns the name that a rename took the channel from, or "" for any other entry. */
const char *entry_renamed_from(const struct entry *entry);
/* Returns the channel's new name if the entry is the drop that is half of a rename, or "". */
const char *entry_renamed_to(const struct entry *entry);
bool entry_link_is_set(const struct entry_link *link);
/* Returns a hash of the link's id and digest, for use as a key in a digest set. */
struct digest entry_link_key(const struct entry_link *link);
/* Returns the leaf of a log's Merkle tree for the entry that has this digest. */
struct digest entry_leaf(const struct digest *entry);
void entry_new_id(struct entry_link *link);
const char *entry_kind_name(enum entry_kind kind);
const char *entry_stream_name(size_t stream);
/* Returns the name that a setter's values have among a statement's dependencies. */
const char *entry_values_name(enum variable_setter setter);
/* Returns the input that is the run's code, or NULL. */
const struct entry_input *entry_code(const struct entry *entry);

/* Gets the list `name` of the entry's request. A list that was too long for the receipt is read
 * from the store. */
int entry_list(struct store *store, const struct entry *entry, const char *name, json_t **array,
               struct error *err);
