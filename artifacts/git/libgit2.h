/* Loads libgit2 when it is first needed, so that other commands do not pay for it.
 * `libgit2.index_open` is git_index_open, and so on.
 *
 * Hostile code may have written a repository, so libgit2 is never allowed to open one: it would
 * follow links and includes, and wait for ever on a FIFO. It is given only files and text that
 * git/file.h has checked. */
#pragma once

#include <git2.h>

#include "base/error.h"

/* clang-format off */
#define LIBGIT2_EACH(DO) \
    DO(buf_dispose) DO(config_free) DO(config_iterator_free) DO(config_iterator_new) \
    DO(config_next) DO(config_open_ondisk) DO(config_parse_bool) DO(error_last) DO(index_find) \
    DO(index_find_prefix) DO(index_free) DO(index_open) DO(libgit2_init) DO(libgit2_opts) \
    DO(merge_file) DO(merge_file_result_free) DO(odb_hash) DO(oid_tostr) DO(patch_free) \
    DO(patch_from_buffers) DO(patch_to_buf)
/* clang-format on */

#define LIBGIT2_DECLARE(name) __typeof__(git_##name) *name;

/* Nothing may be called until libgit2_load has succeeded. */
extern struct libgit2 {
    LIBGIT2_EACH(LIBGIT2_DECLARE)
} libgit2;

int libgit2_load(struct error *err);
/* Fails with the message of the libgit2 call that has just failed on this thread. */
int libgit2_failed(struct error *err);
