/* Asks Kubernetes about the pod that carries out a run: where it is, whether it has ended, and why
 * it has not started or was killed. The answers go into the run's record and error messages. */
#pragma once

#include "broker/cluster/cluster.h"

/* Zeroed, it stands for a pod that has not been found. */
struct pod {
    char name[WORKER_SLOT_NAME_BYTES + 1];
    char node[WORKER_SLOT_NAME_BYTES + 1]; /* or empty */
    char image[512];
    bool ended;
    bool out_of_memory;
    /* Says why the pod is not running or is being ended, or is empty. */
    char problem[640];
};

/* Returns 1, or 0 if the run has no pod of that name. If `name` is NULL, any pod of the run
 * matches. */
int pod_find(const struct cluster *cluster, struct http *http, const char *id, const char *name,
             struct pod *pod, struct error *err);
/* Sets the pod's `problem`, if Kubernetes has refused to create a pod for the run's Job, or if the
 * node could not set that pod up. */
void pod_explain_delay(const struct cluster *cluster, struct http *http, const char *id,
                       struct pod *pod);
/* If the failure in `err` shows that the pod's node restricts user namespaces, adds how to lift the
 * restriction. Returns -1. */
int pod_advise(const struct pod *pod, struct error *err);
