/* Implements the server's side of a run in a Kubernetes cluster. It creates the run's Job, watches
 * the pod and the deadlines, and stores the result that the pod sends back. */
#pragma once

/* broker/run cannot depend on this folder, so its callers pass this site in. */
extern const struct site site_cluster;
