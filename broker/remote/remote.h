/* Carries out Outseal's operations through a server, without trusting that server.
 *
 * The record of every step must be signed by a key that the client was given, or that it saved on
 * first use. All content is checked against the digests in that record. A server can still hold
 * things back. It can deny that a step or a file exists, leave steps out of a listing, or give an
 * older step as the newest. */
#pragma once

#include "artifacts/receipt/checkpoint.h"
#include "artifacts/tree/skipped.h"
#include "broker/channel/channel_history.h"
#include "broker/channel/put.h"
#include "broker/provenance/export.h"
#include "broker/run/run.h"
#include "broker/verify/verify.h"
#include "broker/view/remote_read_pack.h"
#include "broker/view/run_output.h"

struct remote_settings {
    const char *address; /* This is a URL, or unix:PATH. */
    const char *token;   /* The token is optional. */
    /* If no keys are given, the keys that the server has on first use are pinned, and `on_pin` is
     * called. */
    struct keyring keys;
    void (*on_pin)(const char *id, const char *path);
};

/* Gives the broker an empty partial store, and prepares to use the server. It does not connect yet.
 * While the broker is open, a name always resolves to the same entry. */
int remote_open(struct broker *broker, const struct remote_settings *settings, struct error *err);
void remote_close(struct broker *broker);

/* The remaining functions implement the operations of broker/backend/backend.h. */
int remote_prefetch(const struct broker *broker, const struct read_request *read,
                    struct error *err);
int remote_prefetch_entry(const struct broker *broker, const struct entry *entry,
                          struct error *err);

int remote_public_key(const struct broker *broker, bool all, json_t **own, struct buffer *pem,
                      struct error *err);
int remote_checkpoint(const struct broker *broker, struct checkpoint *checkpoint,
                      struct buffer *note, struct error *err);
int remote_receipt(const struct broker *broker, const char *ref, struct buffer *to,
                   struct error *err);
int remote_tar(const struct broker *broker, const char *ref, bool whole_state, enum state_tree tree,
               const struct sink *to, struct error *err);
/* These functions download REF's bundle, and verify it on this machine. */
int remote_verify(const struct broker *broker, const char *ref,
                  const struct verify_request *request, struct verification *result,
                  struct error *err);
int remote_export(const struct broker *broker, const struct export_request *request,
                  const struct sink *to, struct export_result *result, struct error *err);
/* The server writes the page, and only the verification that decides the result is made here. */
int remote_report(const struct broker *broker, const char *ref, const char *checkpoint,
                  const struct sink *to, struct error *err);

int remote_channels(const struct broker *broker, entry_visitor *visit, void *context,
                    struct error *err);
int remote_history(const struct broker *broker, const char *name, struct log_range *span,
                   entry_visitor *visit, void *context, struct error *err);
int remote_grants(const struct broker *broker, const char *what, const struct timestamp *since,
                  struct log_range *span, entry_visitor *visit, void *context, struct error *err);

/* These functions check that the receipt is for the request that was sent, and prefetch the
 * entry. */
int remote_put(const struct broker *broker, const char *channel, const struct buffer *paths,
               const struct put_options *options, struct entry *entry, struct error *err);
int remote_fork(const struct broker *broker, const char *ref, const char *channel,
                struct entry *entry, struct error *err);
int remote_reset(const struct broker *broker, const char *channel, const char *ref,
                 struct entry *entry, struct error *err);
int remote_merge(const struct broker *broker, const char *ref, const char *channel,
                 struct entry *entry, struct skipped *conflicts, struct error *err);
int remote_drop(const struct broker *broker, const char *channel, const int *cancel_fd,
                struct entry *entry, struct error *err);
int remote_rename(const struct broker *broker, const char *old, const char *new,
                  const int *cancel_fd, struct entry *entry, struct error *err);
int remote_seal(const struct broker *broker, const char *ref, struct entry *entry,
                struct error *err);
int remote_session_start(struct broker *broker, const struct run_request *request,
                         json_t **description, struct error *err);
int remote_session_stop(const struct broker *broker, const char *channel, struct entry *end,
                        struct error *err);
/* What a server says of its live sessions is not signed, and neither is what a tunnel carries. */
int remote_session_list(const struct broker *broker, json_t **descriptions, struct error *err);
int remote_session_describe(const struct broker *broker, const char *channel, json_t **description,
                            struct error *err);
int remote_session_check_port(const struct broker *broker, const char *channel, uint16_t port,
                              json_t **description, struct error *err);
int remote_session_connect(const struct broker *broker, const char *channel, uint16_t port,
                           int socket, struct error *err);
/* Live output cannot be checked until the run has ended. If the output was false, the call fails
 * then. */
int remote_run(const struct broker *broker, const struct run_request *request, struct entry *entry,
               struct error *err);
/* What a server says of a run that has not ended is not signed. If remote_follow goes on to the
 * run's end, it then checks the output as remote_run does. */
int remote_live_runs(const struct broker *broker, json_t **descriptions, struct error *err);
int remote_cancel(const struct broker *broker, const char *id, struct error *err);
int remote_follow(const struct broker *broker, const char *id, bool follows,
                  struct output_position streams[static 2], struct error *err);
