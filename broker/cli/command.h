/* The commands. One description of each drives its parsing, its dispatch, its help, its part of
 * the manual page and its completions. */
#pragma once

#include "broker/core/broker.h"

struct flag {
    const char *name;
    const char *value; /* what it takes, or NULL for a switch */
    const char *help;
    char letter;
    bool repeats;
};

#define FLAG_JSON \
    { \
        "json", .help = "Print JSON" \
    }

#define FLAG_QUIET \
    { \
        "quiet", NULL, "Print no summary", .letter = 'q' \
    }
#define FLAG_KEY \
    { \
        "key", "PEM", "Trust just the keys in this file, not the store's own", .repeats = true \
    }
#define FLAG_CHECKPOINT \
    { \
        "checkpoint", "FILE", .help = "Prove that the log has only grown since this checkpoint" \
    }

extern const struct flag common_flags[], json_only[], quiet_or_json[];

enum {
    MAX_FLAGS = 40,
    ANY_NUMBER = -1,
};

struct arguments {
    const struct command *command;
    struct buffer values[MAX_FLAGS]; /* a list of strings for each flag */
    struct buffer operands;
    const char *store;
    const char *remote;
    struct buffer keys; /* of a server, for a command that has no --key of its own */
    bool help;
};

struct command {
    const char *name; /* may be two words */
    const char *operands;
    int least;
    int most;
    const char *summary;
    const char *details;      /* or NULL */
    const struct flag *flags; /* ends with a zeroed one; or NULL */
    /* Returns the exit code, or -1. The broker is open, unless `opens_store_itself`. */
    int (*execute)(struct broker *broker, const struct arguments *arguments, struct error *err);
    bool opens_store_itself;
    /* Its operands are a command line, whose flags and exit codes are that command's own. */
    bool runs_command;
    enum {
        REMOTE_REFUSED,
        REMOTE_WORKS,
        REMOTE_IGNORED
    } remote; /* the last, by $OUTSEAL_URL */
};

extern const struct command command_run, command_put, command_fork, command_reset, command_ls,
    command_cat, command_get, command_tar, command_diff, command_channels, command_log,
    command_show, command_receipt, command_verify, command_why, command_replay, command_report,
    command_export, command_import, command_checkpoint, command_key_show, command_key_ls,
    command_key_rotate, command_key_trust, command_key_distrust, command_grants, command_drill,
    command_doctor, command_image_pull, command_image_import, command_image_ls,
    command_image_refresh, command_image_rm, command_serve, command_mcp, command_worker,
    command_token_create, command_token_ls, command_token_revoke, command_fsck, command_prune,
    command_gc, command_seal, command_backup;

/* Ends with NULL. */
extern const struct command *const commands[];
