/* Declares what the files of the remote client share: the state of a connection to an Outseal
 * server, and the functions that send requests over it, get the server's public keys, and check its
 * signed answers. */
#pragma once

#include "artifacts/pack/pack.h"
#include "artifacts/receipt/receipt.h"
#include "base/http_client.h"
#include "broker/remote/remote.h"
#include "broker/remote/retired_keys.h"

struct remote {
    struct remote_settings settings;
    struct http *http;
    struct buffer base; /* Every URL begins with this. */
    const char *socket;
    bool direct;        /* No proxy is used, whatever the environment says. */
    struct buffer keys; /* These are the server's public keys, once they are known. */
    /* If no keys were given, this is the file that the keys were read from. */
    struct buffer pin_path;
    struct key_evidence evidence;
    bool keys_checked; /* The server has accounted for every key (see retired_keys.h). */
    json_t *resolved;  /* This maps each name that was looked up to its receipt. */
    struct pack pack;
    struct partial_store partial;
};

static inline struct remote *remote_of(const struct broker *broker)
{
    return broker->partial->context;
}

int connection_open(struct remote *remote, struct error *err);
/* Gets the keys that the server's receipts must be signed with. */
int remote_keys(struct remote *remote, struct keyring *keys, struct error *err);

/* Sends a call that has no URL yet. `target` is the path from /v1 on, and `header` is an optional
 * whole header line. If the server refuses, the error has the same kind and message as on the
 * server. */
int connection_call(struct remote *remote, struct http_call *call, const char *target,
                    const char *header, struct error *err);
int connection_get_json(struct remote *remote, const char *target, json_t **answer,
                        struct error *err);
/* Downloads into a temporary file, and returns its descriptor. */
int connection_download(struct remote *remote, const struct buffer *target, struct error *err);
/* Appends `before`, and then appends `text` escaped as one part of a path or one value of a
 * query. */
void connection_append(struct buffer *target, const char *before, const char *text);

/* Fetches and checks the receipt of a channel's head or of an id. Fills a zeroed entry, and puts
 * the receipt in `text`. */
int connection_fetch_entry(struct remote *remote, const char *name, struct entry *entry,
                           struct buffer *text, struct error *err);
/* Replaces the contents of the broker's partial store with the pack at `target`. */
int connection_fetch_pack(struct remote *remote, const struct buffer *target, struct error *err);
/* Says where the keys came from, for use in a message. */
const char *connection_key_source(const struct remote *remote);
/* If the error is about an unknown key, adds advice on how to trust that key. Returns -1. */
int connection_advise_on_keys(const struct remote *remote, struct error *err);
/* Reports that the server's answer failed a check. Returns -1. */
int connection_distrust(const char *how, struct error *err);

/* Makes the JSON of a run request, and uploads the inputs that it names. */
int connection_write_request(struct remote *remote, const struct run_request *request,
                             json_t **document, struct error *err);
/* Call this if the server refuses a run request. The server's message may quote a secret's value
 * that was typed in place of its name, which only the caller's environment can show. Returns -1. */
int connection_hide_typed_secret(const struct run_request *request, struct error *err);

/* Describes a request that makes an entry. It is sent with an idempotency key, so it can be
 * repeated safely if the connection breaks. */
struct write_request {
    struct buffer target;
    json_t *json; /* The body is either `json` or `tar`. */
    FILE *tar;
    /* If this is set, it can end the wait for a place in the server's queue. */
    const int *cancel_fd;

    /* write_request_send fills in these fields. */
    struct digest fingerprint;
    struct entry_link made; /* Only the id is set. */
    json_t *refusal;        /* This is the server's answer if it refused the request. */
};

#define OWNED_WRITE_REQUEST OWNED(write_request_free) struct write_request

void write_request_free(struct write_request *request);
int write_request_send(struct remote *remote, struct write_request *request, struct error *err);
/* Fetches the entry that the request made into a zeroed `entry`, and checks that its receipt signs
 * this very request. */
int write_request_confirm(struct remote *remote, const struct write_request *request,
                          struct entry *entry, struct error *err);
