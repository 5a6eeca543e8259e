/* Signed notes (c2sp.org/signed-note): lines of text, a blank line, and lines of signatures. Here
 * the key's name is always the text's first line. */
#pragma once

#include "artifacts/crypto/key.h"

enum {
    /* Room for the 16 signatures that the format asks for, even if they are post-quantum. */
    SIGNED_NOTE_MAX = 128 * 1024,
};

/* Turns the text into a note. */
int signed_note_sign(struct buffer *text, const struct signing_key *key, struct error *err);
/* Gives the text, if a trusted key signed it. The signatures of others, such as witnesses, are
 * passed over. With none that is trusted, the code is ENOKEY. */
int signed_note_open(const struct buffer *note, const struct keyring *trusted, struct buffer *text,
                     struct key_id *signer, struct error *err);

/* Appends the key in the form that Go's note.NewVerifier takes. */
void signed_note_append_verifier(struct buffer *to, const char *name, const struct public_key *key);
