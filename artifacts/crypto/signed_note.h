/* Signs and checks notes in the format of c2sp.org/signed-note, which is lines of text, a blank
 * line, and lines of signatures. Outseal always uses the text's first line as the key's name. */
#pragma once

#include "artifacts/crypto/key.h"

enum {
    /* This is room for the 16 signatures that the format asks for, even if they are
     * post-quantum. */
    SIGNED_NOTE_MAX = 128 * 1024,
};

/* Turns the text into a note by appending a signature. */
int signed_note_sign(struct buffer *text, const struct signing_key *key, struct error *err);
/* Gives the note's text if a trusted key signed it, and otherwise fails with the code ENOKEY.
 * Signatures by other keys, such as those of witnesses, are ignored. */
int signed_note_open(const struct buffer *note, const struct keyring *trusted, struct buffer *text,
                     struct key_id *signer, struct error *err);

/* Appends the key in the form that Go's note.NewVerifier takes. */
void signed_note_append_verifier(struct buffer *to, const char *name, const struct public_key *key);
