/* Defines and reads the flags that make `serve` carry out its runs in a Kubernetes cluster. */
#pragma once

#include "broker/cli/arguments.h"
#include "broker/cluster/cluster.h"

/* clang-format off */
#define CLUSTER_FLAGS \
    {"advertise", "HOST|URL", .help = "Where pods reach this server"}, \
    {"namespace", "NAME", .help = "Of the Jobs and their template (this pod's)"}, \
    {"pod-template", "NAME", .help = "The PodTemplate of a worker (worker)"}, \
    {"kube-api", "URL", .help = "The cluster's API server (this pod's)"}, \
    {"kube-token-file", "FILE", .help = "A token for it, which is read at each request"}, \
    {"kube-ca", "PEM", .help = "The authority of its certificate"}, \
    {"start-timeout", "TIME", .help = "How long a pod may take to start (5m)"}, \
    {"silence-timeout", "TIME", .help = "How long a worker may go unheard (30s)"}, \
    {"transfer-timeout", "TIME", .help = "For a state's way to the pod, and for its way back (10m)"}
/* clang-format on */

/* Returns 1 and fills `settings` if --kubernetes is given, 0 if it is not, or -1. */
int cluster_flags_read(const struct arguments *arguments, struct cluster_settings *settings,
                       struct error *err);
