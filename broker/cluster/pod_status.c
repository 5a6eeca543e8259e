#include "broker/cluster/pod_status.h"

#include <stdio.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "broker/cluster/job.h"

/* Only the first problem is kept. */
static void note_problem(struct pod *pod, const json_t *cause)
{
    const char *reason = value_text(cause, "reason");
    const char *message = value_text(cause, "message");
    if (reason[0] && !pod->problem[0])
        snprintf(pod->problem, sizeof pod->problem, "%s%s%.*s", reason, message[0] ? ": " : "",
                 (int)strcspn(message, "\n"), message);
}

static const json_t *find_condition(const json_t *status, const char *type, const char *value)
{
    const json_t *conditions = json_object_get(status, "conditions");
    for (size_t i = 0; i < json_array_size(conditions); i++) {
        const json_t *condition = json_array_get(conditions, i);
        if (strcmp(value_text(condition, "type"), type) == 0 &&
            strcmp(value_text(condition, "status"), value) == 0)
            return condition;
    }
    return NULL;
}

static void read_pod(const json_t *item, struct pod *pod)
{
    const json_t *spec = json_object_get(item, "spec");
    const json_t *status = json_object_get(item, "status");
    const json_t *state =
        json_object_get(job_find_container(json_object_get(status, "containerStatuses")), "state");
    const json_t *end = json_object_get(state, "terminated");
    const char *phase = value_text(status, "phase");
    *pod = (struct pod){
        .ended = end || strcmp(phase, "Failed") == 0 || strcmp(phase, "Succeeded") == 0,
        .out_of_memory = strcmp(value_text(end, "reason"), "OOMKilled") == 0,
    };
    snprintf(pod->name, sizeof pod->name, "%s",
             value_text(json_object_get(item, "metadata"), "name"));
    snprintf(pod->node, sizeof pod->node, "%s", value_text(spec, "nodeName"));
    snprintf(pod->image, sizeof pod->image, "%s",
             value_text(job_find_container(json_object_get(spec, "containers")), "image"));
    note_problem(pod, status);
    note_problem(pod, find_condition(status, "DisruptionTarget", "True"));
    note_problem(pod, end);
    note_problem(pod, json_object_get(state, "waiting"));
    note_problem(pod, find_condition(status, "PodScheduled", "False"));
}

int pod_find(const struct cluster *cluster, struct http *http, const char *id, const char *name,
             struct pod *pod, struct error *err)
{
    json_auto_t *list = NULL;
    if (kube_call(&cluster->kube, http,
                  &(struct kube_request){.method = "GET", .group = "api/v1", .answer = &list}, err,
                  "pods?labelSelector=" JOB_RUN_LABEL "%%3D%s", id) < 0)
        return -1;
    const json_t *items = json_object_get(list, "items");
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        if (!name || strcmp(value_text(json_object_get(item, "metadata"), "name"), name) == 0) {
            read_pod(item, pod);
            return 1;
        }
    }
    return 0;
}

/* A pod that its node cannot set up only says that its container is being created. The cause is in
 * an event. */
void pod_explain_delay(const struct cluster *cluster, struct http *http, const char *id,
                       struct pod *pod)
{
    json_auto_t *list = NULL;
    bool exists = pod->name[0];
    if (kube_call(&cluster->kube, http,
                  &(struct kube_request){.method = "GET", .group = "api/v1", .answer = &list},
                  &(struct error){0}, "events?fieldSelector=reason%%3D%s,involvedObject.name%%3D%s",
                  exists ? "FailedCreatePodSandBox" : "FailedCreate",
                  exists ? pod->name : job_name(id).text) < 0)
        return;
    const json_t *event = json_array_get(json_object_get(list, "items"), 0);
    if (value_text(event, "reason")[0] && strstr(pod->problem, "ContainerCreating"))
        pod->problem[0] = '\0';
    note_problem(pod, event);
}

/* The kernel reports a limit of no user namespaces as a full disk, when the container runtime tries
 * to start the pod's first process in one. The other signs are the worker's own messages. */
int pod_advise(const struct pod *pod, struct error *err)
{
    const char *node = pod->node[0] ? pod->node : "of the pod";
    if (strstr(err->message, "user namespaces are turned off") ||
        (strstr(err->message, "fork/exec") && strstr(err->message, "no space left on device")))
        return error_advise(err,
                            "the node %s allows no user namespaces, so raise "
                            "user.max_user_namespaces there, which on Bottlerocket is under "
                            "[settings.kernel.sysctl]",
                            node);
    if (strstr(err->message, "AppArmor forbids user namespaces"))
        return error_advise(err,
                            "that is a setting of the node %s, so load the profile there and give "
                            "it as the pod's appArmorProfile, or set "
                            "kernel.apparmor_restrict_unprivileged_userns=0 there",
                            node);
    return -1;
}
