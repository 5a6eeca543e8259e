-- Format 5 also marks a store that may hold version 2 statements, and whose locks and pins are
-- outside cache/. An older release knows neither, and so must refuse the store.

-- Counts the transactions that have deleted content. SQLite may reuse the rowids of deleted rows,
-- so rowids tell which content is newer than some moment only if this count has not changed since.
ALTER TABLE store ADD COLUMN sweeps INTEGER NOT NULL DEFAULT 0;

-- What a filtered `log` needs to know of the entry at each position. It is only an index, and an
-- entry that has no row here is read instead. artifacts/log/summary.h describes the blob, and adds
-- the rows for the entries of a store that was migrated.
CREATE TABLE summaries (
    position INTEGER PRIMARY KEY,
    summary  BLOB NOT NULL
) STRICT;
