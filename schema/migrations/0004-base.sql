-- The schema of format 4, which is the oldest format that was released.
--
-- Digests are 32 raw bytes of SHA-256. No row is believed: content is checked against its digest
-- and entries against their signature on every read. docs/formats.md describes the blobs.
-- The order of rowids is the order of arrival, in the content tables and in `entries`.

-- `log_peaks` holds the perfect subtrees of the log as it was before its last entry.
CREATE TABLE store (
    id        INTEGER PRIMARY KEY CHECK (id = 1),
    origin    TEXT NOT NULL,
    log_size  INTEGER NOT NULL,
    log_peaks BLOB NOT NULL
) STRICT;

INSERT INTO store VALUES (1, lower(hex(randomblob(16))), 0, x'');

-- A piece of content. `data` is zstd if it is shorter than `size`, and plain otherwise.
CREATE TABLE chunks (
    digest BLOB NOT NULL UNIQUE,
    size   INTEGER NOT NULL,
    data   BLOB NOT NULL
) STRICT;

-- Content too large for one chunk. `parts` names an object that lists its chunks.
CREATE TABLE objects (
    digest BLOB NOT NULL UNIQUE,
    size   INTEGER NOT NULL,
    parts  BLOB NOT NULL
) STRICT;

-- An artifact. `parts` names an object that holds its headers and points at its file bodies.
CREATE TABLE tars (
    digest BLOB NOT NULL UNIQUE,
    size   INTEGER NOT NULL,
    parts  BLOB NOT NULL
) STRICT;

-- Receipts. `id` and `digest` repeat what the statement says, for look-up. An entry is either in
-- `log`, or was brought by the entry in `import`.
CREATE TABLE entries (
    id        TEXT NOT NULL UNIQUE,
    digest    BLOB NOT NULL UNIQUE,
    import    BLOB REFERENCES entries (digest),
    key_id    TEXT NOT NULL,
    signature BLOB NOT NULL,
    statement BLOB NOT NULL
) STRICT;

CREATE INDEX entries_imported ON entries (import) WHERE import IS NOT NULL;

-- Every entry that this store signed, in order, from position 0.
CREATE TABLE log (
    position INTEGER PRIMARY KEY,
    entry    BLOB NOT NULL UNIQUE REFERENCES entries (digest),
    channel  TEXT
) STRICT;

CREATE INDEX log_by_channel ON log (channel);

-- The entries of the kind `key`, whether logged or imported.
CREATE TABLE rotations (
    entry BLOB PRIMARY KEY REFERENCES entries (digest)
) STRICT, WITHOUT ROWID;

-- The last entry of each channel that advanced it.
CREATE TABLE heads (
    channel TEXT PRIMARY KEY,
    entry   BLOB NOT NULL REFERENCES entries (digest)
) STRICT, WITHOUT ROWID;

-- Runs that have begun and have no receipt yet. They are signed, so that editing the database
-- cannot talk the next process into signing an `interrupted` run that never was.
CREATE TABLE intents (
    id        TEXT PRIMARY KEY,
    signature BLOB NOT NULL,
    statement BLOB NOT NULL
) STRICT;

-- Which tree each image's name stands for. They are signed, so that editing the database cannot
-- make a receipt name one image for a run on another. `serial` is never used twice.
CREATE TABLE images (
    serial    INTEGER PRIMARY KEY AUTOINCREMENT,
    name      TEXT NOT NULL UNIQUE,
    signature BLOB NOT NULL,
    statement BLOB NOT NULL
) STRICT;

-- Who may call a server. A statement has the hash of a token, and never the token. They are signed,
-- so that editing the database can neither make one nor widen one.
CREATE TABLE tokens (
    name      TEXT PRIMARY KEY,
    signature BLOB NOT NULL,
    statement BLOB NOT NULL
) STRICT;

-- Which prune released an entry. It is only an index: the prune's own signed list decides.
CREATE TABLE pruned (
    entry BLOB PRIMARY KEY,
    prune BLOB NOT NULL REFERENCES entries (digest)
) STRICT, WITHOUT ROWID;
