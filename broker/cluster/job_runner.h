/* Implements the steps of a run in a cluster: creates its Job, watches the pod and the deadlines,
 * and stores the result that the worker sends back. */
#pragma once

/* broker/run cannot depend on this folder, so its callers pass this site in. */
extern const struct site site_cluster;
