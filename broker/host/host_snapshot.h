/* Provides the /etc and /var of a run on the `host` image, which is the image made of this
 * machine's own programs and libraries. They come from a "view", which is a folder with copies of
 * those files of the host's /etc and /var that untrusted code may read (see file_rules.h). The view
 * also has mount points, and the files of /etc that every container gets.
 *
 * A view takes tenths of a second to make, and depends on the host and not on any store. So all the
 * stores of a user share their views, in /var/tmp/outseal-host-UID. If that folder cannot be used,
 * the view is made in the run's own folder.
 *
 * A view is never changed once it is complete. Before each run, this module checks that the view
 * has lost and gained no file, and that the files that it came from have not changed. Otherwise it
 * makes a new view. A run holds a shared lock on its view, which keeps both Outseal and
 * systemd-tmpfiles from removing the view. */
#pragma once

#include "artifacts/store/store.h"
#include "executor/engine.h"

struct host_view {
    struct buffer path;
    struct buffer mounts; /* of struct host_mount */
    int lock;
};

#define OWNED_HOST_VIEW OWNED(host_view_close) struct host_view
#define HOST_VIEW_NONE \
    { \
        .lock = -1 \
    }

/* Finds or makes a view for the container that `spec` describes, and sets the spec's `host_view`.
 * Also adds the programs in /opt to the spec's mounts. The view must outlast the container. */
int host_view_open(struct host_view *view, const struct store *store, struct container_spec *spec,
                   struct error *err);
void host_view_close(struct host_view *view);
