/* Calls the Engine API of a Docker or Podman daemon, at a version that both sides support. */
#pragma once

#include <jansson.h>

#include "base/http_client.h"
#include "base/json_text.h"

/* A connection to a daemon. Zero the struct before api_open. */
struct docker_api {
    struct http *http;
    struct buffer address; /* as $DOCKER_HOST spells it */
    struct buffer prefix;  /* of every URL */
    const char *socket;
    unsigned timeout_s; /* The timeout and `cancel_fd` may be changed between calls. */
    const int *cancel_fd;
    bool brief; /* If set before api_open, a slow or busy daemon is hardly waited for. */
    bool podman;
    long status; /* the HTTP status of the last answer, or 0 if none came */
};

#define OWNED_API OWNED(api_close) struct docker_api

/* A NULL address means $DOCKER_HOST, or the default socket. */
int api_open(struct docker_api *api, const char *address, struct error *err);
void api_close(struct docker_api *api);

/* Makes one request, and takes ownership of `body`. Both `body` and `answer` may be NULL. If the
 * daemon streams several JSON values, `answer` gets the first. */
int api_call(struct docker_api *api, const char *method, json_t *body, json_t **answer,
             struct error *err, const char *path, ...) PRINTF_LIKE(6, 7);

/* Makes a GET request, and writes the body of a successful answer to `to`. */
int api_download(struct docker_api *api, const char *path, struct sink to, struct error *err);

struct api_filter {
    char text[512];
};

/* Returns a "filters=" query for two conditions, whose text must need no escaping. */
struct api_filter api_filter(const char *key, const char *value, const char *other_key,
                             const char *other_value);
