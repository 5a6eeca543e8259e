/* Describes a command of the `outseal` program. One such description drives the command's parsing,
 * its dispatch, its help, its part of the manual page and its shell completions. */
#pragma once

#include "broker/core/broker.h"

struct flag {
    const char *name;
    const char *value; /* Help shows this placeholder for the value. A switch has NULL. */
    const char *help;
    char letter;
    bool repeats;
};

/* clang-format off */
#define FLAG_JSON {"json", .help = "Print JSON"}
#define FLAG_QUIET {"quiet", NULL, "Print no summary", .letter = 'q'}
#define FLAG_KEY {"key", "PEM", "Trust just the keys in this file, not the store's own", .repeats = true}
#define FLAG_TREE {"tree", "NAME", .help = "Read this tree of the state: outbox (the default), home or root"}
#define FLAG_LABEL {"label", "KEY=VALUE", "Sign this label with the entry", .repeats = true}
#define FLAG_CHECKPOINT {"checkpoint", "FILE", .help = "Prove that the log has only grown since this checkpoint"}
/* clang-format on */

extern const struct flag common_flags[], json_only[], quiet_or_json[];

enum {
    MAX_FLAGS = 40,
    ANY_NUMBER = -1,
};

/* A parsed command line. arguments.h has the functions that fill and read it. */
struct arguments {
    const struct command *command;
    struct buffer values[MAX_FLAGS]; /* Each of the command's flags has a list of strings. */
    struct buffer operands;
    const char *store;
    const char *remote;
    struct buffer keys; /* The values of the common --key flag, which names a server's keys. */
    bool help;
};

/* Says whether a command creates a store that does not exist, and how the user is told. Most
 * commands refuse, because a mistyped path would otherwise pass for an empty store. */
enum new_store_rule {
    NEW_STORE_REFUSED,
    NEW_STORE_TOLD_AT_END,
    NEW_STORE_TOLD_WHEN_READY, /* The command is a server, which goes on running. */
    NEW_STORE_TOLD_IN_SUMMARY, /* The new entry's summary says so, unless --json replaces it. */
    NEW_STORE_SILENT,          /* The store is only scratch space. */
};

/* Says what a command does when a server is named. */
enum remote_rule {
    REMOTE_REFUSED,
    REMOTE_WORKS,   /* The command does its work through `broker->backend`. */
    REMOTE_IGNORED, /* The command refuses --remote, but ignores $OUTSEAL_URL. */
};

struct command {
    const char *name;     /* A name may be two words, such as "key show". */
    const char *operands; /* The operands as help shows them, such as "CHANNEL PATH...". */
    int min_operands;
    int max_operands;
    /* What a shell should offer for the operands, if their placeholder does not tell. */
    const char *operand_kind;
    const char *summary;
    const char *details;      /* The details are optional. */
    const struct flag *flags; /* The list is optional, and ends with a zeroed flag. */
    /* Returns the exit code, or -1. The broker is open, unless `opens_store_itself` is set. */
    int (*execute)(struct broker *broker, const struct arguments *arguments, struct error *err);
    bool opens_store_itself;
    /* The operands are another program's command line, with that program's flags and exit codes. */
    bool runs_command;
    enum new_store_rule new_store;
    enum remote_rule remote;
};

/* The list ends with NULL. */
extern const struct command *const commands[];
