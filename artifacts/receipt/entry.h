/* An entry: what a receipt says, about a run or any other step of a channel. */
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
    LOG_EXCERPT_BYTES = 64 * 1024, /* a longer log has an excerpt of this size */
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
    ENTRY_UNKNOWN, /* from a later version: only what all kinds share is read */
};

/* Names an entry. The digest is what binds; an empty id means that there is none. */
struct entry_link {
    char id[sizeof ENTRY_ID_PREFIX + ENTRY_ID_DIGITS];
    struct digest digest;
};

struct entry_input {
    char name[INPUT_NAME_MAX + 1];
    enum node_type type;
    struct digest digest;
    struct entry_link from; /* none for a file of the host */
    bool is_code;           /* it is the request's code, which every bundle carries */
};

enum variable_setter {
    SETTER_OPERATOR, /* with `serve -e` or `mcp -e` */
    SETTER_CALLER,
    SETTER_COUNT,
};

/* The stored values of the variables that one setter set; see broker/grants/private_variables.h. */
struct entry_values {
    bool present;
    struct digest digest;
};

struct entry_stream {
    struct object kept;
    uint64_t produced;
    struct digest whole; /* of all that was produced */
    bool cut;            /* `kept` is the head and the tail, with a marker between them */
    bool has_excerpt;
    struct digest excerpt; /* of the first and the last bytes of `kept`, in equal halves */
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

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the fields are in reading order */
struct entry {
    struct entry_link self; /* the digest is set once it is signed */
    enum entry_kind kind;
    unsigned version;           /* of the statement that it was read from, or 0 for a new entry */
    bool names_unknown_content; /* a dependency or byproduct from a later version of Outseal */
    char origin[ORIGIN_DIGITS + 1];
    uint64_t log_index;
    struct digest log_root;        /* of the entries before it */
    char channel[CHANNEL_MAX + 1]; /* or empty */
    bool advanced;
    struct entry_link previous;
    struct entry_link parent;
    struct timestamp started;
    struct timestamp finished;

    struct digest parent_state;
    struct digest state;
    struct digest artifact;
    json_t *files; /* the written files that are subjects too; see statement.h */
    bool files_complete;
    json_t *skipped; /* a list that may have been spilled; see signed_json.h */
    uint64_t skipped_count;

    /* What was asked for and how it was enforced. These are signed as the broker wrote them. */
    json_t *request;
    json_t *execution;

    /* Runs only. */
    struct entry_input *inputs;
    size_t input_count;
    struct digest inbox;
    bool has_stdin;
    struct digest stdin_digest;
    struct entry_values values[SETTER_COUNT];
    struct entry_stream streams[2]; /* stdout, stderr */
    struct entry_outcome outcome;
    struct entry_link replays; /* the run that it ran again, if any */
    json_t *image;             /* as image_to_resource gives it, or NULL for the host's */
    json_t *network;           /* the totals of its network log, if it has one */
    struct digest network_log;
    json_t *drill; /* the table, if it was a drill */

    /* Not in the statement: who signed it, and the import that brought it, if one did. */
    struct key_id signer;
    bool imported;
    struct digest import;
};

#define OWNED_ENTRY OWNED(entry_free) struct entry

void entry_free(struct entry *entry);
/* Gives a zeroed entry a new id, and the time. */
void entry_start(struct entry *entry, enum entry_kind kind, const char *origin);
bool entry_id_is_valid(const char *id);
/* Refuses an entry that names unknown content. A check would pass over that content, gc would
 * delete it, and a replay would run without it. */
int entry_check_understood(const struct entry *entry, struct error *err);
bool entry_has_grants(const struct entry *entry);
bool entry_link_is_set(const struct entry_link *link);
struct digest entry_link_key(const struct entry_link *link); /* of its id and digest, for a set */
struct digest entry_leaf(const struct digest *entry);        /* its hash in a log's tree */
void entry_new_id(struct entry_link *link);
const char *entry_kind_name(enum entry_kind kind);
const char *entry_stream_name(size_t stream);
const char *entry_values_name(enum variable_setter setter); /* among a statement's dependencies */
const struct entry_input *entry_code(const struct entry *entry); /* or NULL */

/* Gives a list of the entry's request, from the store if it was too long for the receipt. */
int entry_list(struct store *store, const struct entry *entry, const char *name, json_t **array,
               struct error *err);
