/* Runs as Jobs of a Kubernetes cluster, which does all the scheduling.
 *
 * Invariants:
 *  - A run whose Job was asked for gets exactly one entry, by a deadline that the broker keeps
 *    itself. The cluster is slow to notice a lost node, and never ends a pod that cannot start.
 *  - A run's Job is deleted before its entry is made, unless the broker dies or the API server is
 *    away. It is then swept, and its worker ends the code on its own.
 *  - A broker deletes only the Jobs that were made for its own store, and not for a copy of it. A
 *    Job that no broker claims is ended by its worker or its deadline, and the cluster deletes it.
 *  - A worker holds no key. What it sends is hashed here, and its outcome is signed as its word. */
#pragma once

#include "base/threads.h"
#include "broker/cluster/job_owner.h"
#include "broker/cluster/worker_slot.h"
#include "net/kube/kube.h"

struct cluster_settings {
    struct kube_settings kube;
    const char *template;  /* the name of a PodTemplate */
    const char *advertise; /* a host or a URL, by which pods reach the broker */
    bool insecure_http;    /* pods may do so without TLS */
    uint64_t start_ms;     /* until a worker calls */
    uint64_t silence_ms;
    uint64_t transfer_ms; /* for the way there, and again for the way back */
};

/* Set `settings`, and zero the rest. */
struct cluster {
    struct cluster_settings settings;
    struct kube kube;
    struct buffer url;
    struct buffer pin; /* or empty */
    struct job_owner owner;
    struct worker_slots worker_slots;

    const struct broker *broker;
    void (*complain)(const char *message);
    struct thread sweeper;
    int stop;
};

/* Refuses unless a Job could be made. `port` is the broker's, and `certificate` the file of its
 * TLS, or NULL. cluster_stop follows, whatever the result. */
int cluster_start(struct cluster *cluster, const struct broker *broker, uint16_t port,
                  const char *certificate, void (*complain)(const char *message),
                  struct error *err);
/* Both take NULL too. The first only ends the sweeps, for a process that leaves with threads. */
void cluster_halt(struct cluster *cluster);
void cluster_stop(struct cluster *cluster);
