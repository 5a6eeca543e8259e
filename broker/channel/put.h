/* Copies files into a channel, which is a named series of steps that share their files, without
 * running any code. Each function fills a zeroed entry, the signed record that it adds to the log.
 */
#pragma once

#include "broker/channel/uploaded_files.h"
#include "broker/core/broker.h"

/* Each list is a list of strings, and each pointer may be NULL. */
struct put_options {
    const char *to; /* This folder of the state gets the files, in place of its top. */
    const struct buffer
        *excluded; /* patterns of paths that are neither deleted nor taken from the host */
    const struct buffer *labels;
    bool takes_all; /* Git's ignored files and credentials are copied too, and are not spared. */
    /* If this is set, each folder that is put loses whatever its new copy lacks. */
    bool deletes;
    /* For an upload, these are the names of those folders. If there are none, it is the whole of
     * it. */
    const struct buffer *deletes_within;
    /* If this is set, the put is refused unless the channel has this file, with this content and
     * mode. If the channel has a session, so must the live outbox. The name is a whole path. */
    const struct tree_entry *expected;
};

int put_check_options(const struct put_options *options, struct error *err);
/* Copies the host's `paths`, a list of strings, into the channel's state. */
int put_paths(const struct broker *broker, const char *channel, const struct buffer *paths,
              const struct put_options *options, struct entry *entry, struct error *err);
/* Puts the files that a caller has uploaded. If `channel` is NULL, the put starts from an empty
 * state and moves no channel. */
int put_uploaded(const struct broker *broker, const char *channel, const struct uploaded *uploaded,
                 const struct put_options *options, struct entry *entry, struct error *err);
/* Logs a put of a stored tree, and makes that put the parent of `run`, which must have its
 * channel's lock. The put does not advance the channel, so the channel gets the files only if the
 * run advances it. */
int put_before_run(const struct broker *broker, const struct digest *tree, struct entry *run,
                   struct error *err);

/* Reports that every path was excluded, and returns -1. */
int put_refuse_all_excluded(struct error *err);
/* Finds the name that cp would give a copy of `path`. The name is empty if the path ends in "." or
 * "..". */
void put_name_of_copy(const char *path, char name[static NAME_MAX + 1]);
