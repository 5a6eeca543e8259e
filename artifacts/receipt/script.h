/* Finds the script of a run, which is the code that a reviewer wants to read when the command only
 * names an interpreter. The script is the request's `code`, or an input that the command runs, or
 * the stdin of an interpreter that was given no file. Code that is in the command itself, as with
 * `sh -c`, is no script, but the first input that such code runs is.
 *
 * The log's summaries record what this rule chose (see log/summary.h), so a change to the rule
 * needs a migration that deletes them. */
#pragma once

#include "artifacts/receipt/entry.h"

enum {
    SCRIPT_MAX_BYTES = 1024 * 1024,
};

/* A zeroed script is empty. */
struct script {
    /* This is a path beneath /inbox or "stdin", and is NULL if the run has no script. */
    const char *name;
    struct digest digest;
    bool is_among_words; /* A shell's code runs the script, and may do more than that. */
    struct buffer path;  /* holds the name of an input */
    /* This stays empty if the script is too large, or if the store no longer has it. */
    struct buffer text;
};

#define OWNED_SCRIPT OWNED(script_free) struct script

void script_free(struct script *script);
/* Finds where a script would be, without reading the store. If that is in a folder input, the
 * script gets the folder's digest, and this returns the path within the folder. Otherwise it
 * returns
 * "". It returns NULL if memory runs out. */
const char *script_locate(const struct entry *entry, struct script *script);
/* Reads the script that script_locate found, given the path that it returned. */
int script_fetch(struct store *store, const char *within, struct script *script, struct error *err);
/* Returns whether the entry may have a script, without reading the store. */
bool script_is_in(const struct entry *entry);
/* Takes any entry. The script's name points into that entry. */
int script_read(struct store *store, const struct entry *entry, struct script *script,
                struct error *err);
/* Appends the start of the script as one line, of about `most` bytes. */
void script_append_line(const struct script *script, size_t most, struct buffer *to);
