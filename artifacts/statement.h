/* An entry as the bytes that are signed: an in-toto Statement with a SLSA Provenance predicate.
 * docs/formats.md lists its fields. They are permanent: add new ones, and change none. */
#pragma once

#include "artifacts/entry.h"

#define STATEMENT_ARTIFACT "artifact.tar"
#define STATEMENT_STATE "state"
#define STATEMENT_FILE_PREFIX "outbox/"

enum {
    STATEMENT_VERSION = 1,
    /* cosign takes 1,024 subjects, and the artifact and the state are two of them. */
    STATEMENT_MAX_FILES = 1022,
};

int statement_encode(const struct entry *entry, struct buffer *to, struct error *err);
/* Fills a zeroed entry, apart from its digest. Check the signature first. */
int statement_decode(const struct buffer *statement, struct entry *entry, struct error *err);

/* To and from the items of `entry.files`. The name that comes back has the prefix above. */
json_t *statement_file(const char *path, const struct digest *digest);
bool statement_read_file(const json_t *file, struct buffer *name, struct digest *digest);
