#include "broker/cluster/job.h"

#include <stdio.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"

#define BATCH "apis/batch/v1"
#define STORE_LABEL "outseal/store"
#define OWNER_LABEL "outseal/owner"
#define TOKEN_KEY "token"

/* The worker shares the pod with the code, and needs room of its own to store what the code
 * left. */
enum {
    WORKER_MILLICPUS = 500,
    WORKER_MEMORY = 256 * 1024 * 1024,
    MEMORY_PER_ENTRY = 512,
    DISK_PER_ENTRY = 4096,
};

enum {
    FINISHED_FOR_S = 60, /* how long a finished Job stays, if no broker deletes it */
    PAGE = 500,
};

struct job_name job_name(const char *id)
{
    struct job_name name;
    snprintf(name.text, sizeof name.text, "outseal-%s", id + strlen(ENTRY_ID_PREFIX));
    return name;
}

json_t *job_find_container(const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (strcmp(value_text(json_array_get(list, i), "name"), JOB_CONTAINER) == 0)
            return json_array_get(list, i);
    return NULL;
}

/* Parses a Kubernetes quantity, such as 500m or 2Gi. */
static double read_quantity(const char *text)
{
    static const char prefixes[] = "KMGTPE";
    char *unit;
    double value = strtod(text, &unit);
    const char *prefix = unit[0] ? strchr(prefixes, unit[0] == 'k' ? 'K' : unit[0]) : NULL;
    for (const char *step = prefixes; prefix && step <= prefix; step++)
        value *= unit[1] == 'i' ? 1024 : 1000;
    return unit[0] == 'm' ? value / 1000 : value;
}

/* Kubernetes refuses a resource request that is above its limit, and uses the limit in place of a
 * request that is absent. */
static bool drop_high_requests(json_t *requests, json_t *limits)
{
    const char *name;
    const json_t *limit;
    json_object_foreach (limits, name, limit)
        if (read_quantity(value_text(requests, name)) > read_quantity(json_string_value(limit)))
            json_object_del(requests, name);
    return limits;
}

/* The pod's disk holds the transfer set twice: packed and unpacked. It holds the outbox three
 * times: as files, in the store, and packed. The kubelet counts whole blocks, and the run's quota
 * does not. */
static json_t *describe_limits(const struct job_spec *spec)
{
    const uint64_t *of = spec->limits.of;
    uint64_t transfer_set = spec->transfer_set.bytes + spec->transfer_set.entries * DISK_PER_ENTRY;
    uint64_t blocks = UINT64_C(2) * DIR_MAX_ENTRIES * DISK_PER_ENTRY;
    uint64_t cpu = of[LIMIT_CPUS] + WORKER_MILLICPUS;
    uint64_t memory =
        of[LIMIT_MEMORY] + WORKER_MEMORY + spec->transfer_set.entries * MEMORY_PER_ENTRY;
    uint64_t disk = 2 * transfer_set + 3 * of[LIMIT_OUTBOX_SIZE] + blocks;
    return json_pack("{ss+ ss ss}", "cpu", units_count(cpu).text, "m", "memory",
                     units_count(memory).text, "ephemeral-storage", units_count(disk).text);
}

/* The worker's variables follow the template's own, since the last value of a name counts. A
 * worker's timeout is shorter than the broker's, so that no code is still running after its receipt
 * is signed. */
static json_t *list_variables(const struct cluster *cluster, const struct job_spec *spec,
                              const json_t *own)
{
    struct units_text timeout = units_count(cluster->settings.silence_ms * 2 / 3);
    const char *const pairs[][2] = {
        {WORKER_BROKER, cluster->url.data},
        {WORKER_PIN, buffer_text(&cluster->pin)},
        {HTTP_INSECURE_VARIABLE, cluster->settings.insecure_http ? "1" : "0"},
        {WORKER_RUN, spec->run.id},
        {WORKER_TIMEOUT, timeout.text}};
    json_t *list = own ? json_deep_copy(own) : json_array();
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        value_push(&list, json_pack("{ss ss}", "name", pairs[i][0], "value", pairs[i][1]));
    value_push(&list, json_pack("{ss s{s{ss}}}", "name", WORKER_POD, "valueFrom", "fieldRef",
                                "fieldPath", "metadata.name"));
    value_push(&list,
               json_pack("{ss s{s{ss ss}}}", "name", WORKER_TOKEN, "valueFrom", "secretKeyRef",
                         "name", job_name(spec->run.id).text, "key", TOKEN_KEY));
    return list;
}

/* Merges `changes` into the object, and releases `changes`. */
static bool merge(json_t *object, json_t *changes)
{
    json_auto_t *taken = changes;
    return json_object_update_recursive(object, taken) == 0;
}

static int fill_template(const struct cluster *cluster, const struct job_spec *spec, json_t *labels,
                         json_t *template, struct error *err)
{
    json_t *worker =
        job_find_container(json_object_get(json_object_get(template, "spec"), "containers"));
    if (!worker)
        return error_set(err, ERROR_INVALID,
                         "the pod template %s has no container named " JOB_CONTAINER "; rename one",
                         cluster->settings.template);
    json_auto_t *limits = describe_limits(spec);
    bool filled =
        drop_high_requests(json_object_get(json_object_get(worker, "resources"), "requests"),
                           limits) &&
        merge(worker,
              json_pack("{s[s] so s{sO} ss}", "args", "worker", "env",
                        list_variables(cluster, spec, json_object_get(worker, "env")), "resources",
                        "limits", limits, "terminationMessagePolicy", "FallbackToLogsOnError")) &&
        merge(template, json_pack("{s{sO} s{ss sb sb}}", "metadata", "labels", labels, "spec",
                                  "restartPolicy", "Never", "automountServiceAccountToken", false,
                                  "enableServiceLinks", false));
    return filled ? 0 : error_memory(err);
}

/* Releases the request's body. Returns 1 if the object was created, or 0 if it existed already. */
static int create(const struct cluster *cluster, struct http *http, const struct job_spec *spec,
                  struct kube_request request, const char *kind, struct error *err)
{
    json_auto_t *object = (json_t *)request.body;
    if (!object)
        return error_memory(err);
    request.waits_for_webhooks = true;
    request.cancel_fd = spec->cancel_fd;
    if (kube_call(&cluster->kube, http, &request, err, "%s%s", kind,
                  spec->dry ? "?dryRun=All" : "") == 0)
        return 1;
    return err->kind == ERROR_CONFLICT ? 0 : -1;
}

/* Returns 1 if the run has a Job that this broker owns, and 0 if it has no Job or another broker's.
 * A request that is sent to two copies of a store with one idempotency key has the same id in
 * both. */
static int find_own(const struct cluster *cluster, struct http *http, const char *id, json_t **job,
                    struct error *err)
{
    json_auto_t *list = NULL;
    if (kube_call(&cluster->kube, http,
                  &(struct kube_request){.method = "GET", .group = BATCH, .answer = &list}, err,
                  "jobs?labelSelector=" JOB_RUN_LABEL "%%3D%s", id) < 0)
        return -1;
    *job = json_incref(json_array_get(json_object_get(list, "items"), 0));
    const json_t *labels = json_object_get(json_object_get(*job, "metadata"), "labels");
    return strcmp(value_text(labels, OWNER_LABEL), cluster->owner) == 0;
}

/* The worker's token is in a Secret, because many users may read a Job and few may read a Secret.
 * The Job owns the Secret, so that both are deleted together. The Secret is therefore created
 * second, and the pod waits for it. */
static int create_secret(const struct cluster *cluster, struct http *http,
                         const struct job_spec *spec, const json_t *job, struct error *err)
{
    struct job_name name = job_name(spec->run.id);
    json_t *secret =
        json_pack("{s{ss s[{ss ss ss ss}]} sb s{ss}}", "metadata", "name", name.text,
                  "ownerReferences", "apiVersion", "batch/v1", "kind", "Job", "name", name.text,
                  "uid", value_text(json_object_get(job, "metadata"), "uid"), "immutable", true,
                  "stringData", TOKEN_KEY, spec->token);
    struct kube_request request = {.method = "POST", .group = "api/v1", .body = secret};
    return create(cluster, http, spec, request, "secrets", err) < 0 ? -1 : 0;
}

int job_create(const struct cluster *cluster, struct http *http, const struct job_spec *spec,
               struct error *err)
{
    const struct cluster_settings *settings = &cluster->settings;
    json_auto_t *found = NULL;
    if (kube_call(&cluster->kube, http,
                  &(struct kube_request){.method = "GET", .group = "api/v1", .answer = &found}, err,
                  "podtemplates/%s", settings->template) < 0)
        return err->kind != ERROR_NOT_FOUND
                   ? -1
                   : error_advise(
                         err,
                         "apply one in the namespace %s, as docs/how-to/run-in-a-cluster.md says",
                         cluster->kube.namespace.data);
    json_t *template = json_object_get(found, "template");
    json_auto_t *labels =
        json_pack("{ss ss ss}", JOB_RUN_LABEL, spec->run.id, OWNER_LABEL, cluster->owner,
                  STORE_LABEL, store_origin(cluster->broker->store));
    if (fill_template(cluster, spec, labels, template, err) < 0)
        return -1;
    /* Every deadline that the broker keeps comes before the Job's own deadline. */
    uint64_t max_ms = settings->start_ms + 2 * settings->transfer_ms + settings->silence_ms +
                      spec->limits.of[LIMIT_TIMEOUT];
    json_t *job =
        json_pack("{ss ss s{ss sO} s{si sI si sO}}", "apiVersion", "batch/v1", "kind", "Job",
                  "metadata", "name", job_name(spec->run.id).text, "labels", labels, "spec",
                  "backoffLimit", 0, "activeDeadlineSeconds", (json_int_t)max_ms / 1000 + 1,
                  "ttlSecondsAfterFinished", FINISHED_FOR_S, "template", template);
    json_auto_t *made = NULL;
    int fresh = create(
        cluster, http, spec,
        (struct kube_request){.method = "POST", .group = BATCH, .body = job, .answer = &made},
        "jobs", err);
    int own = fresh == 0 ? find_own(cluster, http, spec->run.id, &made, err) : fresh;
    if (own == 0)
        return error_set(err, made ? ERROR_CONFLICT : ERROR_BUSY,
                         "another broker's Job has its name; send each request to only one broker");
    return own < 0 ? -1 : create_secret(cluster, http, spec, made, err);
}

/* Without a propagation policy, the pod would be left running. */
int job_delete_unchecked(const struct cluster *cluster, struct http *http, const char *id,
                         bool waits_for_webhooks, struct error *err)
{
    struct kube_request request = {
        .method = "DELETE", .group = BATCH, .waits_for_webhooks = waits_for_webhooks};
    int result = kube_call(&cluster->kube, http, &request, err,
                           "jobs/%s?propagationPolicy=Background", job_name(id).text);
    return result < 0 && err->kind != ERROR_NOT_FOUND ? -1 : 0;
}

int job_delete(const struct cluster *cluster, struct http *http, const char *id, struct error *err)
{
    json_auto_t *job = NULL;
    int own = find_own(cluster, http, id, &job, err);
    return own <= 0 ? own : job_delete_unchecked(cluster, http, id, false, err);
}

int job_list(const struct cluster *cluster, struct http *http, struct buffer *ids,
             struct error *err)
{
    OWNED_BUFFER next = {0};
    do {
        json_auto_t *page = NULL;
        if (kube_call(&cluster->kube, http,
                      &(struct kube_request){.method = "GET", .group = BATCH, .answer = &page}, err,
                      "jobs?labelSelector=" OWNER_LABEL "%%3D%s&limit=%d&continue=%s",
                      cluster->owner, PAGE, buffer_text(&next)) < 0)
            return -1;
        const json_t *jobs = json_object_get(page, "items");
        for (size_t i = 0; i < json_array_size(jobs); i++) {
            const json_t *metadata = json_object_get(json_array_get(jobs, i), "metadata");
            const char *id = value_text(json_object_get(metadata, "labels"), JOB_RUN_LABEL);
            if (entry_id_is_valid(id))
                buffer_append_item(ids, id);
        }
        buffer_truncate(&next, 0);
        http_append_escaped(&next, value_text(json_object_get(page, "metadata"), "continue"));
    } while (next.size > 0);
    return buffer_check(ids, err);
}
