/* The Engine API of a Docker or Podman daemon, at a version that both sides speak. */
#pragma once

#include <jansson.h>

#include "base/http_client.h"

/* Zero it to begin with. */
struct api {
    struct http *http;
    struct buffer address; /* as $DOCKER_HOST spells it */
    struct buffer prefix;  /* of every URL */
    const char *socket;
    unsigned patience_s; /* these two may be changed between calls */
    const int *cancel_fd;
    bool brief; /* set before api_open: a daemon that is slow or busy is hardly waited for */
    bool podman;
    long status; /* of the last answer, or 0 if none came */
};

#define OWNED_API OWNED(api_close) struct api

/* A NULL address is that of the environment. */
int api_open(struct api *api, const char *address, struct error *err);
void api_close(struct api *api);

/* Takes `body`, which is NULL for none. `answer` may be NULL too; of a stream it gets the first. */
int api_call(struct api *api, const char *method, json_t *body, json_t **answer, struct error *err,
             const char *path, ...) PRINTF_LIKE(6, 7);

struct api_filter {
    char text[512];
};

/* "filters=", for two conditions that need no escaping. */
struct api_filter api_filter(const char *key, const char *value, const char *other_key,
                             const char *other_value);

/* A member of an object, or "". */
const char *api_text(const json_t *object, const char *key);
