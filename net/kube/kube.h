/* Calls the API of a Kubernetes cluster within one namespace, with JSON requests and answers. */
#pragma once

#include <jansson.h>

#include "base/http_client.h"

/* A field that is NULL defaults to what Kubernetes gives to a pod. */
struct kube_settings {
    const char *url;
    const char *token_file;
    /* This names a file. If `url` is set, NULL means the system's authorities. */
    const char *authority;
    const char *namespace;
};

/* Any thread may use an open struct kube. */
struct kube {
    struct buffer url;
    struct buffer namespace;
    struct buffer own_pod; /* This is NAMESPACE/NAME if the pod's own service account is used. */
    const char *token_file;
    const char *authority;
};

int kube_open(struct kube *kube, const struct kube_settings *settings, struct error *err);
void kube_close(struct kube *kube);
/* Checks the name of a namespace or an object. A valid name is safe in a URL. */
int kube_check_name(const char *name, struct error *err);

struct kube_request {
    const char *method;
    const char *group;  /* Examples are "api/v1" and "apis/batch/v1". */
    const json_t *body; /* This may be NULL. */
    json_t **answer;    /* This may be NULL. */
    bool waits_for_webhooks;
    const int *cancel_fd; /* This may be NULL. */
};

enum {
    KUBE_TIMEOUT_MS = 5000, /* This limits each request, unless it waits for webhooks. */
    /* A cluster's admission webhooks see each change, and each may take up to 30 s. */
    KUBE_WEBHOOK_TIMEOUT_MS = 35000,
};

/* Makes one request. `format` gives the path beneath the namespace. The token is read each time,
 * because a pod's token rotates. A missing object is ERROR_NOT_FOUND, an object that already exists
 * is ERROR_CONFLICT, and a failure that is worth retrying is ERROR_BUSY. */
int kube_call(const struct kube *kube, struct http *http, const struct kube_request *request,
              struct error *err, const char *format, ...) PRINTF_LIKE(5, 6);
