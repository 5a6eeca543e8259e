/* The API of a Kubernetes cluster, within one namespace. It speaks JSON, and knows of no run. */
#pragma once

#include <jansson.h>

#include "base/http_client.h"

/* Each is NULL for what a pod is given. */
struct kube_settings {
    const char *url;
    const char *token_file;
    const char *authority; /* a file; with a `url`, NULL is the system's */
    const char *namespace;
};

/* Any thread may use it. */
struct kube {
    struct buffer url;
    struct buffer namespace;
    struct buffer own_pod; /* as NAMESPACE/NAME; empty unless the pod's own account is used */
    const char *token_file;
    const char *authority;
};

int kube_open(struct kube *kube, const struct kube_settings *settings, struct error *err);
void kube_close(struct kube *kube);
/* For a name of a namespace or of an object, which is then safe in a URL. */
int kube_check_name(const char *name, struct error *err);

struct kube_request {
    const char *method;
    const char *group;  /* "api/v1", "apis/batch/v1" */
    const json_t *body; /* optional */
    json_t **answer;    /* optional */
};

enum {
    KUBE_PATIENCE_MS = 5000, /* for each request */
};

/* The format gives the path beneath the namespace. The token is read anew each time, since a pod's
 * rotates. What is absent is ERROR_NOT_FOUND, what exists already ERROR_CONFLICT, and what may pass
 * ERROR_BUSY. */
int kube_call(const struct kube *kube, struct http *http, const struct kube_request *request,
              struct error *err, const char *format, ...) PRINTF_LIKE(5, 6);
