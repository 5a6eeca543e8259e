-- Who may call a server. A statement has the hash of a token, and never the token. They are signed,
-- so that editing the database can neither make one nor widen one.
CREATE TABLE tokens (
    name      TEXT PRIMARY KEY,
    signature BLOB NOT NULL,
    statement BLOB NOT NULL
) STRICT;
