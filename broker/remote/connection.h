/* The inside of a remote broker, and its requests. A refusal comes back as the error that it was.
 */
#pragma once

#include "artifacts/pack/pack.h"
#include "artifacts/receipt/receipt.h"
#include "base/http_client.h"
#include "broker/remote/remote.h"
#include "broker/remote/retired_keys.h"

struct remote {
    struct remote_settings settings;
    struct http *http;
    struct buffer base; /* of every URL */
    const char *socket;
    bool direct;          /* no proxy is used, whatever the environment says */
    struct buffer keys;   /* once they are known */
    struct buffer pinned; /* the file that they are from, if they were not given */
    struct key_evidence evidence;
    bool keys_checked; /* the server has accounted for every key */
    json_t *resolved;  /* the receipt for each name that was looked up */
    struct pack excerpt;
    struct partial_store partial;
};

static inline struct remote *remote_of(const struct broker *broker)
{
    return broker->partial->context;
}

int connection_open(struct remote *remote, struct error *err);

/* Takes a call with no URL. `target` is from /v1 on, and `header` is an optional whole line. */
int connection_call(struct remote *remote, struct http_call *call, const char *target,
                    const char *header, struct error *err);
int connection_get_json(struct remote *remote, const struct buffer *target, json_t **answer,
                        struct error *err);
/* Returns a file with no name that holds the answer. */
int connection_download(struct remote *remote, const struct buffer *target, struct error *err);
/* Appends `before`, and then the text as one part of a path or one value of a query. */
void connection_append(struct buffer *target, const char *before, const char *text);

/* Fills a zeroed entry with what the server has for a channel or an id. `text` gets its receipt. */
int connection_fetch_entry(struct remote *remote, const char *name, struct entry *entry,
                           struct buffer *text, struct error *err);
int connection_bring(struct remote *remote, const struct buffer *target, struct error *err);
/* Names where the keys came from, for a message. */
const char *connection_key_source(const struct remote *remote);
int connection_advise_on_keys(const struct remote *remote, struct error *err); /* fails */
int connection_lied(const char *how, struct error *err);                       /* fails */

/* A request that makes an entry. It has an idempotency key, so it is repeated if the line breaks.
 */
struct write_request {
    struct buffer target;
    json_t *json; /* one of these two */
    FILE *tar;
    const int *cancel_fd; /* optional: ends the wait for a place in the queue */

    struct digest fingerprint;
    struct entry_link made; /* only the id */
};

#define OWNED_WRITE_REQUEST OWNED(form_free) struct write_request

void form_free(struct write_request *form);
int form_send(struct remote *remote, struct write_request *form, struct error *err);
/* Fills a zeroed entry, if its receipt signs that very request. */
int form_confirm(struct remote *remote, const struct write_request *form, struct entry *entry,
                 struct error *err);
