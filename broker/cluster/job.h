/* A run's Job: the operator's pod template, with what the run needs put in. */
#pragma once

#include "broker/cluster/cluster.h"

#define JOB_CONTAINER "worker"
#define JOB_RUN_LABEL "outseal/run"

struct job_spec {
    struct entry_link run; /* only the id */
    const char *token;
    struct limits limits;
    struct dir_usage transfer_set;
    bool dry; /* it is only checked */
};

struct job_name {
    char text[sizeof "outseal-" + ENTRY_ID_DIGITS];
};

struct job_name job_name(const char *id);

/* Both may be repeated: a Job that is there already, or gone, is no failure. Neither touches a Job
 * of the same name that a broker on a copy of the store has made. */
int job_create(const struct cluster *cluster, struct http *http, const struct job_spec *spec,
               struct error *err);
int job_delete(const struct cluster *cluster, struct http *http, const char *id, struct error *err);
/* Appends the id of each run that has a Job with this broker's owner name. */
int job_list(const struct cluster *cluster, struct http *http, struct buffer *ids,
             struct error *err);
/* Deletes a Job without asking whose it is, for a caller that knows. */
int job_delete_unchecked(const struct cluster *cluster, struct http *http, const char *id,
                         struct error *err);

/* The worker's, in a list of containers or of their statuses; or NULL. */
json_t *job_find_container(const json_t *list);
