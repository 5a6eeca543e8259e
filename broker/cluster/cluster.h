/* Sets up a broker, the Outseal server, to carry out its runs as Jobs of a Kubernetes cluster, and
 * periodically deletes Jobs that were left behind. Kubernetes does all of the scheduling. The
 * program in a Job's pod is called the worker, and the signed record of a run is called its entry.
 *
 * Invariants:
 *  - A run whose Job was requested gets exactly one entry, by a deadline that the broker keeps
 *    itself. Kubernetes is slow to notice a lost node, and never ends a pod that cannot start.
 *  - A run's Job is deleted before its entry is made, unless the broker dies or the API server is
 *    unreachable. A periodic sweep then deletes the Job, and the worker ends the code by itself.
 *  - A broker deletes only the Jobs that were made for its own store, and not those of a copy of
 *    the store. A Job that no broker claims is ended by its worker or its deadline, and Kubernetes
 *    deletes it.
 *  - A worker holds no signing key. The broker hashes the content that a worker sends, and signs
 *    the outcome as the worker reported it. */
#pragma once

#include "base/threads.h"
#include "broker/cluster/worker_slot.h"
#include "net/kube/kube.h"

struct cluster_settings {
    struct kube_settings kube;
    const char *template;  /* the name of a PodTemplate */
    const char *advertise; /* a host or a URL, by which pods reach the broker */
    bool insecure_http;    /* pods may reach the broker without TLS */
    uint64_t start_ms;     /* how long a worker may take to claim its run */
    uint64_t silence_ms;
    uint64_t transfer_ms; /* how long the transfer may take, in each direction */
};

/* Set `settings`, and zero the rest. */
struct cluster {
    struct cluster_settings settings;
    struct kube kube;
    struct buffer url;
    struct buffer pin; /* the digest of the broker's TLS key, or empty */
    char owner[33];    /* 32 hex digits that name this store in a Job's label */
    struct worker_slots worker_slots;

    const struct broker *broker;
    void (*complain)(const char *message);
    struct thread sweeper;
    int stop;
};

/* Checks that a Job could be made, and starts the periodic sweep. `port` is the broker's port, and
 * `certificate` is the path of its TLS certificate, or NULL. Call cluster_stop afterwards, whatever
 * the result. */
int cluster_start(struct cluster *cluster, const struct broker *broker, uint16_t port,
                  const char *certificate, void (*complain)(const char *message),
                  struct error *err);
/* Ends only the sweep, for a process that exits while its other threads still run. Like
 * cluster_stop, it accepts NULL. */
void cluster_stop_sweeping(struct cluster *cluster);
void cluster_stop(struct cluster *cluster);
