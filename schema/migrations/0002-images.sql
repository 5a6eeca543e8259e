-- Which tree each image's name stands for. They are signed, so that editing the database cannot
-- make a receipt name one image for a run on another. `serial` is never used twice.
CREATE TABLE images (
    serial    INTEGER PRIMARY KEY AUTOINCREMENT,
    name      TEXT NOT NULL UNIQUE,
    signature BLOB NOT NULL,
    statement BLOB NOT NULL
) STRICT;
