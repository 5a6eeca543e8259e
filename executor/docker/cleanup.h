/* Removing what a run made in a daemon. A container that has started removes itself; one that has
 * not, and any volume, must be asked for. All carry the label `outseal`, with the container's name.
 */
#pragma once

#include "executor/docker/api.h"

#define CLEANUP_LABEL "outseal"

/* One that has `ended` is not killed first, which can hold Docker up for ten seconds. */
int cleanup_remove_container(struct api *api, const char *name, bool ended, struct error *err);
int cleanup_remove_volumes(struct api *api, const char *name, struct error *err);
/* Of any store: what has been idle for too long to be a live run's. A daemon may have been out of
 * reach when its run was cleaned up. */
void cleanup_remove_stale(struct api *api);
