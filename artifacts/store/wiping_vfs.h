/* Keeps old copies of rows out of the database's file.
 *
 * secure_delete zeroes a row where it lies. But when SQLite packs a page anew, it leaves what the
 * page held before in the unused middle, where a copy outlives the row's deletion. Only VACUUM
 * clears those, and it stops every writer and needs the store's size again in free space. So each
 * leaf of a table has its middle zeroed on its way from the write-ahead log into the file. */
#pragma once

#include <sqlite3.h>
#include <stdint.h>

struct wiping_vfs {
    sqlite3_io_methods methods; /* first, so that a file's methods lead back here */
    const sqlite3_io_methods *real;
    uint8_t page[65536];
};

/* The wiping VFS must outlive the connection. */
void wiping_vfs_attach(struct wiping_vfs *wiping_vfs, sqlite3 *handle);
