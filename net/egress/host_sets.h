/* Names the hosts of the common package registries, so that `--read-host pypi` can stand for all
 * the hosts that pip needs. */
#pragma once

enum {
    HOST_SET_MAX_HOSTS = 4,
};

struct host_set {
    const char *name;
    const char *hosts[HOST_SET_MAX_HOSTS + 1]; /* The array ends with NULL. */
};

/* Returns the set that has this name, in any letter case, or NULL. */
const struct host_set *host_sets_find(const char *name);
