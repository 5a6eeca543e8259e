/* Converts an entry, the record of a run or another operation on a store, to and from its
 * statement, which is the JSON that gets signed. The format is an in-toto Statement with a SLSA
 * Provenance predicate, and the manual's page on formats lists its fields. Fields are permanent:
 * new ones may be added, but none may change. */
#pragma once

#include "artifacts/receipt/entry.h"

#define STATEMENT_TYPE "https://in-toto.io/Statement/v1"
#define STATEMENT_PREDICATE_TYPE "https://slsa.dev/provenance/v1"
#define STATEMENT_BUILD_TYPE "urn:outseal:entry"

#define STATEMENT_ARTIFACT "artifact.tar"
#define STATEMENT_STATE "state"
#define STATEMENT_PARENT_HOME "parent-home"
#define STATEMENT_PARENT_ROOT "parent-root"
#define STATEMENT_FILE_PREFIX "outbox/"
#define STATEMENT_IMAGE_PREFIX "urn:outseal:image:"

/* A statement contains each of these texts if its entry has that property, so the log can be
 * searched without parsing. */
#define STATEMENT_IS_ROTATION "\"kind\":\"key\""
#define STATEMENT_IS_CELL "\"name\":\"cell\""
#define STATEMENT_LACKS_FILES "\"subjectsComplete\":false"
#define STATEMENT_IS_ON_CHANNEL "\"channel\":\"%s\""

enum {
    /* New entries get this version, and every earlier version can still be read. */
    STATEMENT_VERSION = 2,
    /* cosign takes 1,024 subjects, and the artifact and the state are two of them. */
    STATEMENT_MAX_FILES = 1022,
};

/* An entry that was decoded keeps its version when it is encoded again. The intent of a run that an
 * earlier release started depends on that. */
int statement_encode(const struct entry *entry, struct buffer *to, struct error *err);
/* Fills a zeroed entry, apart from its digest. The caller must check the signature first. */
int statement_decode(const struct buffer *statement, struct entry *entry, struct error *err);

/* These make and read the items of `entry.files`. The name that is read begins with
 * STATEMENT_FILE_PREFIX. */
json_t *statement_file(const char *path, const struct digest *digest);
bool statement_read_file(const json_t *file, struct buffer *name, struct digest *digest);

json_t *statement_link(const struct entry_link *link);
bool statement_read_link(const json_t *value, struct entry_link *link);
