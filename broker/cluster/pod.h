/* What the cluster says of a run's pod. */
#pragma once

#include "broker/cluster/cluster.h"

/* Zeroed is none. */
struct pod {
    char name[WORKER_SLOT_NAME_BYTES + 1];
    char node[WORKER_SLOT_NAME_BYTES + 1]; /* or empty */
    char image[512];
    bool ended;
    bool out_of_memory;
    char problem[640]; /* why it is not running, or is being ended; or empty */
};

/* Returns 1, or 0 if the run has none with that `name`, which may be NULL for any. */
int pod_find(const struct cluster *cluster, struct http *http, const char *id, const char *name,
             struct pod *pod, struct error *err);
/* Sets the trouble, if the cluster has refused to make a pod for the run's Job. */
void pod_explain_absence(const struct cluster *cluster, struct http *http, const char *id,
                         struct pod *pod);
