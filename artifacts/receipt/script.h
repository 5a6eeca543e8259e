/* Finds the script of a run, which is the code that a reviewer wants to read when the command only
 * names an interpreter. The script is the request's `code`, or an input that the command runs, or
 * the stdin of an interpreter that was given no file. Code that is in the command itself, as with
 * `sh -c`, is no script. */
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
    /* This stays empty if the script is too large, or if the store no longer has it. */
    struct buffer text;
};

#define OWNED_SCRIPT OWNED(script_free) struct script

void script_free(struct script *script);
/* Returns whether the entry may have a script, without reading the store. */
bool script_is_in(const struct entry *entry);
/* Takes any entry. The script's name points into that entry. */
int script_read(struct store *store, const struct entry *entry, struct script *script,
                struct error *err);
/* Fills the empty `text` by the same rules, for an object that may be a script. */
int script_load(struct store *store, const struct digest *digest, struct buffer *text,
                struct error *err);
/* Appends the start of the script as one line, of about `most` bytes. */
void script_append_line(const struct script *script, size_t most, struct buffer *to);
