#include "artifacts/store/wiping_vfs.h"

#include <stdbool.h>
#include <string.h>

/* These values are from https://sqlite.org/fileformat.html#b_tree_pages. */
enum {
    TABLE_LEAF = 13,
    CELL_COUNT_AT = 3,
    CELLS_START_AT = 5,
    LEAF_HEADER_SIZE = 8,
    MIN_PAGE_SIZE = 512,
    /* Other pages begin with a page number. In a file with fewer pages than this, no page number
     * begins with the byte TABLE_LEAF. */
    MAX_PAGES = (TABLE_LEAF << 24) / 2,
};

static int two_bytes(const uint8_t *at)
{
    return at[0] << 8 | at[1];
}

static bool is_table_leaf(sqlite3_file *file, const uint8_t *page, int size, sqlite3_int64 offset)
{
    sqlite3_int64 end;
    return offset > 0 && size >= MIN_PAGE_SIZE && page[0] == TABLE_LEAF &&
           file->pMethods->xFileSize(file, &end) == SQLITE_OK && end / size < MAX_PAGES;
}

static int write_wiped(sqlite3_file *file, const void *data, int size, sqlite3_int64 offset)
{
    struct wiping_vfs *wiping_vfs = (struct wiping_vfs *)file->pMethods;
    const uint8_t *page = data;
    if (size <= (int)sizeof wiping_vfs->page && is_table_leaf(file, page, size, offset)) {
        int from = LEAF_HEADER_SIZE + 2 * two_bytes(page + CELL_COUNT_AT);
        int to = two_bytes(page + CELLS_START_AT);
        if (from < to && to <= size) {
            data = memcpy(wiping_vfs->page, page, (size_t)size);
            memset(wiping_vfs->page + from, 0, (size_t)(to - from));
        }
    }
    return wiping_vfs->real->xWrite(file, data, size, offset);
}

void wiping_vfs_attach(struct wiping_vfs *wiping_vfs, sqlite3 *handle)
{
    sqlite3_file *file = NULL;
    sqlite3_file_control(handle, "main", SQLITE_FCNTL_FILE_POINTER, (void *)&file);
    wiping_vfs->real = file->pMethods;
    wiping_vfs->methods = *file->pMethods;
    wiping_vfs->methods.xWrite = write_wiped;
    file->pMethods = &wiping_vfs->methods;
}
