/* Finds the public files of the host's /etc, /usr/local/etc and /var, which are those that
 * untrusted code may read. It copies them into a snapshot, the folder from which a container gets
 * its own /etc and /var (see host_snapshot.h). A link is public if it leads to something that the
 * container has. A folder is made only if something in it is public, so that the names of private
 * folders stay hidden. */
#pragma once

#include "broker/host/snapshot_writer.h"

/* Also fills the list `program_parts` with the paths in /opt that are to be mounted, and makes
 * their mount points. */
int public_files_copy(struct snapshot_writer *writer, struct buffer *program_parts,
                      struct error *err);
