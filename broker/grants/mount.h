/* Resolves the paths of the host that a run asks to have mounted in its container, and refuses
 * those that are unsafe. Above all, no mount may expose a store, which holds the signing key. The
 * same check covers the system folders that a container gets when it uses the host's own
 * programs. */
#pragma once

#include "artifacts/store/store.h"
#include "executor/engine.h"

/* Resolves a path, and fills a zeroed mount. The run sees the mount at the path as it was given,
 * even if that path is a link. */
int mount_find(const char *path, struct host_mount *mount, struct error *err);
/* Refuses a path that is a store, lies inside a store or contains a store. Also refuses a path that
 * cannot be mounted whole. */
int mount_check(const struct host_mount *mount, const struct store *store, struct error *err);

/* Normalises a path that is in a pod. The broker cannot resolve such a path, so the policy judges
 * it as written. */
int mount_name(const char *path, struct host_mount *mount, struct error *err);
/* In the worker, resolves and checks a path from mount_name. Refuses a path that goes through a
 * link, since the policy has not judged the link's target. */
int mount_find_named(struct host_mount *mount, const struct store *store, struct error *err);

/* Both functions fail if there is a store among the folders of the `host` image. The first is quick
 * enough for every run, and looks only near the top of /usr/local and /usr/src. The second searches
 * all of the image's folders. */
int mount_check_host_image(const struct store *store, struct error *err);
int mount_search_host_image(const struct store *store, struct error *err);
