/* Decides what a container that uses this machine's own programs (the `host` image) sees in place
 * of one file of the host's /etc or /var. The container sees the file itself if the file is public,
 * which means safe for untrusted code to read (see public_file_rules.h). If the file was edited,
 * the container may see the original content from the file's package, or the lines that are known
 * to be harmless (see file_forms.h). Otherwise it sees no file. */
#pragma once

#include "broker/host/package_records.h"
#include "broker/host/public_file_rules.h"

/* Reads a regular file that every user may read, and returns 1. Returns 0 for anything else, or if
 * the file is too large to be a setting. */
int public_content_read(const char *path, struct buffer *content, struct error *err);
/* Returns 1 and fills the empty buffer `content` if something is to be shown at `path`, and
 * otherwise returns 0. The file's content must have been announced to `records`. */
int public_content_find(const struct package_records *records, const char *path,
                        const struct host_rule *rule, struct buffer *content, struct error *err);
