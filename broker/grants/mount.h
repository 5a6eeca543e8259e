/* Which of the host's paths can be shown to a run. */
#pragma once

#include "artifacts/store/store.h"
#include "executor/engine.h"

/* Fills a zeroed mount. It is to be seen at the path as given, though that be a link. */
int mount_find(const char *path, struct job_mount *mount, struct error *err);
/* Refuses any store, a part of one and all that holds one, and what cannot be shown whole. */
int mount_check(const struct job_mount *mount, const struct store *store, struct error *err);

/* For a pod's path. The broker can only spell it out, and policy judges that spelling. So the
 * worker refuses one that leads anywhere else. */
int mount_name(const char *path, struct job_mount *mount, struct error *err);
int mount_find_named(struct job_mount *mount, const struct store *store, struct error *err);

/* Both fail if there is a store among the folders of the `host` image. The first is quick enough
 * for every run, and looks only near the top of /usr/local and /usr/src. The second searches all of
 * them. */
int mount_check_host_image(const struct store *store, struct error *err);
int mount_search_host_image(const struct store *store, struct error *err);
