/* An entry as the bytes that are signed: an in-toto Statement with a SLSA Provenance predicate.
 * docs/formats.md lists its fields. They are permanent: add new ones, and change none. */
#pragma once

#include "artifacts/receipt/entry.h"

#define STATEMENT_TYPE "https://in-toto.io/Statement/v1"
#define STATEMENT_PREDICATE_TYPE "https://slsa.dev/provenance/v1"
#define STATEMENT_BUILD_TYPE "urn:outseal:entry"

#define STATEMENT_ARTIFACT "artifact.tar"
#define STATEMENT_STATE "state"
#define STATEMENT_FILE_PREFIX "outbox/"
#define STATEMENT_IMAGE_PREFIX "urn:outseal:image:"

/* Text that a statement holds, as it is written, if the entry has that property. */
#define STATEMENT_IS_ROTATION "\"kind\":\"key\""
#define STATEMENT_LACKS_FILES "\"subjectsComplete\":false"
#define STATEMENT_IS_ON_CHANNEL "\"channel\":\"%s\""

enum {
    STATEMENT_VERSION = 2, /* of new entries; every earlier version is read too */
    /* cosign takes 1,024 subjects, and the artifact and the state are two of them. */
    STATEMENT_MAX_FILES = 1022,
};

/* An entry that was decoded keeps its version, as the intent of an earlier release's run must. */
int statement_encode(const struct entry *entry, struct buffer *to, struct error *err);
/* Fills a zeroed entry, apart from its digest. Check the signature first. */
int statement_decode(const struct buffer *statement, struct entry *entry, struct error *err);

/* To and from the items of `entry.files`. The name that comes back has the prefix above. */
json_t *statement_file(const char *path, const struct digest *digest);
bool statement_read_file(const json_t *file, struct buffer *name, struct digest *digest);

json_t *statement_link(const struct entry_link *link);
bool statement_read_link(const json_t *value, struct entry_link *link);
