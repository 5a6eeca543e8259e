/* Creates, lists and deletes the Kubernetes Jobs in which a server carries out its runs. A Job is
 * the operator's pod template, with the run's resource limits filled in, and with the variables
 * that tell the program in the pod how to reach the server. */
#pragma once

#include "broker/cluster/cluster.h"

#define JOB_CONTAINER "worker"
#define JOB_RUN_LABEL "outseal/run"

struct job_spec {
    struct entry_link run; /* only the id is set */
    const char *token;
    struct limits limits;
    struct dir_usage transfer_set;
    const int *cancel_fd; /* This can end the wait for the API server. It may be NULL. */
    bool dry;             /* the API server checks the Job, and does not create it */
};

struct job_name {
    char text[sizeof "outseal-" + ENTRY_ID_DIGITS];
};

struct job_name job_name(const char *id);

/* Both calls may be repeated, since a Job that already exists, or is already gone, is not a
 * failure. Neither touches a Job of the same name that a broker on a copy of the store has made. */
int job_create(const struct cluster *cluster, struct http *http, const struct job_spec *spec,
               struct error *err);
int job_delete(const struct cluster *cluster, struct http *http, const char *id, struct error *err);
/* Appends the id of each run that has a Job with this broker's owner name. */
int job_list(const struct cluster *cluster, struct http *http, struct buffer *ids,
             struct error *err);
/* Deletes a Job without checking its owner, for a caller that knows the owner already. The end of a
 * run does not wait for webhooks, and leaves a slow deletion to the periodic sweep. */
int job_delete_unchecked(const struct cluster *cluster, struct http *http, const char *id,
                         bool waits_for_webhooks, struct error *err);

/* Returns the worker's element in a list of containers or of container statuses, or NULL. */
json_t *job_find_container(const json_t *list);
