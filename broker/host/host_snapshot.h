/* Provides the /etc and /var of a run on the `host` image, which is the image made of this
 * machine's own programs and libraries. They come from a "snapshot", which is a folder with copies
 * of those files of the host's /etc and /var that untrusted code may read (see
 * public_file_rules.h). The snapshot also has mount points, and the files of /etc that every
 * container gets.
 *
 * A snapshot takes tenths of a second to make, and depends on the host and not on any store. So all
 * the stores of a user share their snapshots, in /var/tmp/outseal-host-UID. If that folder cannot
 * be used, the snapshot is made in the run's own folder.
 *
 * A snapshot is never changed once it is complete. Before each run, this module checks that the
 * snapshot has lost and gained no file, and that the files that it came from have not changed.
 * Otherwise it makes a new snapshot. A run holds a shared lock on its snapshot, which keeps both
 * Outseal and systemd-tmpfiles from removing the snapshot. */
#pragma once

#include "artifacts/store/store.h"
#include "executor/engine.h"

struct host_snapshot {
    struct buffer path;
    struct buffer mounts; /* of struct host_mount */
    int lock;
};

#define OWNED_HOST_SNAPSHOT OWNED(host_snapshot_close) struct host_snapshot
#define HOST_SNAPSHOT_NONE \
    { \
        .lock = -1 \
    }

/* Finds or makes a snapshot for the container that `spec` describes, and sets the spec's
 * `host_snapshot`. Also adds the programs in /opt to the spec's mounts. The snapshot must outlast
 * the container. */
int host_snapshot_open(struct host_snapshot *snapshot, const struct store *store,
                       struct container_spec *spec, struct error *err);
void host_snapshot_close(struct host_snapshot *snapshot);
