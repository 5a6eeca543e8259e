/* Keeps old copies of deleted rows out of the database file.
 *
 * SQLite's secure_delete zeroes a row where it lies. But when SQLite repacks a page, it leaves the
 * page's earlier bytes in the unused middle, where a copy of a row outlives its deletion. Only
 * VACUUM clears such copies, and VACUUM stops every writer and needs the store's size again in free
 * space. So this module zeroes the middle of each table leaf as the page is copied from the
 * write-ahead log into the file. */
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
