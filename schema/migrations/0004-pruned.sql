-- Which prune released an entry. It is only an index: the prune's own signed list decides.
CREATE TABLE pruned (
    entry BLOB PRIMARY KEY,
    prune BLOB NOT NULL REFERENCES entries (digest)
) STRICT, WITHOUT ROWID;
