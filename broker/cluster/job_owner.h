/* Names the store that a Job belongs to, so that a broker can tell its own Jobs from those of a
 * broker on a copy of its store. A copy has the same origin, key and unfinished runs, so the name
 * comes from what copying does not keep:
 *
 *  - The inode number and birth time of store.db. A copy of the files gets new ones, while a volume
 *    keeps them when it is mounted in a new pod or on another node.
 *  - For a broker inside the cluster, the namespace and name of its pod, since a clone of a whole
 *    volume keeps the inodes. A StatefulSet gives its new pod the name of the old one. */
#pragma once

#include "artifacts/store/store.h"

/* 32 hex digits, which fit in a label. */
struct job_owner {
    char text[33];
};

/* `pod` is NAMESPACE/NAME, or is empty outside a cluster. */
int job_owner_name(struct store *store, const char *pod, struct job_owner *name, struct error *err);
