/* Keeps a summary of each entry of the log, so that a search need not read the entries' statements.
 * A summary is a short index record. It repeats only what the statement says, so it has the digest
 * of a script and never its text, and a prune has nothing to erase from it.
 *
 * A summary is not signed. It may rule an entry out of a search, but an entry that it selects must
 * be read and tested again. An entry may lack a summary, and a search then makes one in memory. */
#pragma once

#include "artifacts/receipt/entry.h"

/* The stored form has these fields in this order. Each string ends in a NUL, each flag is one byte,
 * and a size takes four bytes. The pointers lead into that stored form. */
struct summary {
    const char *kind;
    const char *status; /* An entry that ran nothing counts as having exited with 0. */
    bool has_exit_code_0;
    const char *finished;
    struct cursor labels; /* a size, and a list of KEY=VALUE */
    bool has_script;
    /* These are stored only if there is a script. They are as script_locate gives them. */
    struct digest script;
    const char *script_within;
    bool lacks_command;    /* The command is too long for a statement, and is stored apart. */
    struct cursor command; /* the rest: the command's words, with spaces between them */
};

/* Fills the empty `stored`, and points `summary` into it. */
int summary_make(const struct entry *entry, struct buffer *stored, struct summary *summary,
                 struct error *err);
/* Points `summary` into its stored form. */
int summary_decode(const struct buffer *stored, struct summary *summary, struct error *err);
/* Appends the stored form of a statement's summary. No signature is checked. */
int summary_encode(const struct buffer *statement, struct buffer *to, struct error *err);
/* Appends the words of a command, as a summary has them. */
void summary_join_words(const json_t *argv, struct buffer *to);

/* Stores the summary of the statement at a position of the log, in the caller's transaction. */
int summary_add(struct store *store, int64_t position, const struct buffer *statement,
                struct error *err);
/* Adds the summaries that a migrated store lacks. This costs one query if there is nothing to do.
 */
int summary_add_missing(struct store *store, struct error *err);
/* Fails if the store has a summary for this entry of its log, and the summary is wrong. */
int summary_check(struct store *store, const struct entry *entry, struct error *err);
