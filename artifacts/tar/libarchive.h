/* Loads libarchive when it is first needed, because loading it and its dependencies takes longer
 * than the rest of a short command. `libarchive.read_data` is archive_read_data, and so on. */
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include "artifacts/tree/tree.h"

/* clang-format off */
#define LIBARCHIVE_EACH(DO) \
    DO(entry_copy_pathname) DO(entry_copy_symlink) DO(entry_filetype) DO(entry_free) \
    DO(entry_hardlink) DO(entry_mtime) DO(entry_mtime_nsec) DO(entry_new) DO(entry_pathname) \
    DO(entry_perm) DO(entry_set_mode) DO(entry_set_mtime) DO(entry_set_size) DO(entry_size) \
    DO(entry_sparse_count) DO(entry_symlink) DO(entry_xattr_count) DO(error_string) \
    DO(file_count) DO(filter_bytes) DO(filter_count) DO(read_data) DO(read_data_block) \
    DO(read_data_skip) DO(free) DO(read_header_position) DO(read_new) DO(read_next_header) \
    DO(read_open) DO(read_open2) DO(read_open_fd) DO(read_set_callback_data) \
    DO(read_support_filter_bzip2) DO(read_support_filter_gzip) DO(read_support_filter_xz) \
    DO(read_support_filter_zstd) DO(read_support_format_empty) DO(read_support_format_raw) \
    DO(read_support_format_tar) DO(set_error) DO(write_close) DO(write_data) \
    DO(write_finish_entry) DO(write_header) DO(write_new) DO(write_open) \
    DO(write_open_fd) DO(write_set_bytes_in_last_block) DO(write_set_bytes_per_block) \
    DO(write_set_format_option) DO(write_set_format_pax) DO(write_set_format_pax_restricted)
/* clang-format on */

#define LIBARCHIVE_DECLARE(name) __typeof__(archive_##name) *name;

/* Nothing may be called until one of the functions below has succeeded. */
extern struct libarchive {
    LIBARCHIVE_EACH(LIBARCHIVE_DECLARE)
    __typeof__(archive_errno) *error_number; /* errno is a macro */
} libarchive;

int libarchive_load(struct error *err);
/* Both return NULL if they fail. */
struct archive *libarchive_new_reader(struct error *err);
struct archive *libarchive_new_writer(struct error *err);
void libarchive_free(struct archive *archive); /* takes a reader, a writer or NULL */

/* Starts a member that has the type, mode, size, time and target of `entry`. A link gets the mode
 * 0777. Returns 1, or 0 if the archive has failed and holds the reason, or -1 if memory ran out. */
int libarchive_write_header(struct archive *archive, const char *path,
                            const struct tree_entry *entry, struct error *err);
