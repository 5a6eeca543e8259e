/* Names the hosts of the common package registries, so that `--read-host pypi` can stand for all
 * the hosts that pip needs. */
#pragma once

/* Returns the hosts that a name stands for, in an array that ends with NULL. Returns NULL if no set
 * has the name. */
const char *const *host_sets_find(const char *name);
