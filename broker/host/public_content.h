/* Decides what the `host` image shows at the path of one file of the host's /etc or /var. That is
 * the file itself if it is public, the content that its package gave it if it was edited, or
 * nothing. */
#pragma once

#include "broker/host/host_rules.h"
#include "broker/host/package_records.h"

/* Reads a regular file that every user may read, and returns 1. Returns 0 for anything else, or if
 * the file is too large to be a setting. */
int public_content_read(const char *path, struct buffer *content, struct error *err);
/* Returns 1 and fills the empty buffer `content` if something is to be shown at `path`, and
 * otherwise returns 0. The file's content must have been announced to `records`. */
int public_content_find(const struct package_records *records, const char *path,
                        enum host_rule rule, struct buffer *content, struct error *err);
