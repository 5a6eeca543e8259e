/* Lists the operations that a command can carry out both on a local store and through a server, and
 * opens either kind of connection.
 *
 * A backend is one implementation of these operations. local.c works on a store on this machine,
 * and remote.c sends requests to a server. A command calls `broker->backend`, and never asks which
 * backend it has. Each operation is documented at the function that local.c names for it. */
#pragma once

#include "artifacts/receipt/checkpoint.h"
#include "artifacts/tree/skipped.h"
#include "broker/channel/channel_history.h"
#include "broker/channel/put.h"
#include "broker/provenance/export.h"
#include "broker/remote/remote.h"
#include "broker/run/run.h"
#include "broker/verify/verify.h"
#include "broker/view/remote_read_pack.h"
#include "broker/view/run_output.h"

struct backend {
    /* These operations add an entry to the log, and fill a zeroed `entry` with it. */
    int (*run)(const struct broker *broker, const struct run_request *request, struct entry *entry,
               struct error *err);
    int (*put)(const struct broker *broker, const char *channel, const struct buffer *paths,
               const struct put_options *options, struct entry *entry, struct error *err);
    int (*fork)(const struct broker *broker, const char *ref, const char *channel,
                struct entry *entry, struct error *err);
    int (*reset)(const struct broker *broker, const char *channel, const char *ref,
                 struct entry *entry, struct error *err);
    int (*merge)(const struct broker *broker, const char *ref, const char *channel,
                 struct entry *entry, struct skipped *conflicts, struct error *err);
    int (*drop)(const struct broker *broker, const char *channel, const int *cancel_fd,
                struct entry *entry, struct error *err);
    int (*rename)(const struct broker *broker, const char *old, const char *new,
                  const int *cancel_fd, struct entry *entry, struct error *err);
    int (*seal)(const struct broker *broker, const char *ref, struct entry *entry,
                struct error *err);

    /* These operations are for the runs that have not ended, whichever process started them. */
    int (*live_runs)(const struct broker *broker, json_t **descriptions, struct error *err);
    int (*cancel)(const struct broker *broker, const char *id, struct error *err);
    int (*follow)(const struct broker *broker, const char *id, bool follows,
                  struct output_position streams[static 2], struct error *err);

    /* These operations are for sessions. A command goes to a session through `run`. */
    int (*session_start)(struct broker *broker, const struct run_request *request,
                         json_t **description, struct error *err);
    int (*session_list)(const struct broker *broker, json_t **descriptions, struct error *err);
    int (*session_describe)(const struct broker *broker, const char *channel, json_t **description,
                            struct error *err);
    int (*session_stop)(const struct broker *broker, const char *channel, struct entry *end,
                        struct error *err);
    int (*session_check_port)(const struct broker *broker, const char *channel, uint16_t port,
                              json_t **description, struct error *err);
    int (*session_connect)(const struct broker *broker, const char *channel, uint16_t port,
                           int socket, struct error *err);

    /* These operations list entries. */
    int (*channels)(const struct broker *broker, entry_visitor *visit, void *context,
                    struct error *err);
    int (*history)(const struct broker *broker, const char *channel, struct log_range *span,
                   entry_visitor *visit, void *context, struct error *err);
    int (*grants)(const struct broker *broker, const char *what, const struct timestamp *since,
                  struct log_range *span, entry_visitor *visit, void *context, struct error *err);

    /* A read needs no operation of its own. The command first has the backend put the objects that
     * the read needs into the broker's store, and then calls broker/view. A prefetch may discard
     * the objects of the previous one. */
    int (*prefetch)(const struct broker *broker, const struct read_request *read,
                    struct error *err);
    int (*prefetch_entry)(const struct broker *broker, const struct entry *entry,
                          struct error *err);

    /* These operations give out or check what was signed. */
    int (*tar)(const struct broker *broker, const char *ref, bool whole_state, enum state_tree tree,
               const struct sink *to, struct error *err);
    int (*receipt)(const struct broker *broker, const char *ref, struct buffer *to,
                   struct error *err);
    int (*verify)(const struct broker *broker, const char *ref,
                  const struct verify_request *request, struct verification *result,
                  struct error *err);
    int (*report)(const struct broker *broker, const char *ref, const char *checkpoint,
                  const struct sink *to, struct error *err);
    int (*export)(const struct broker *broker, const struct export_request *request,
                  const struct sink *to, struct export_result *result, struct error *err);
    int (*checkpoint)(const struct broker *broker, struct checkpoint *checkpoint,
                      struct buffer *note, struct error *err);
    int (*public_key)(const struct broker *broker, bool all, json_t **description,
                      struct buffer *pem, struct error *err);
    int (*known_keys)(const struct broker *broker, struct buffer *known, struct error *err);

    void (*close)(struct broker *broker);

    /* This is true if a run is still sealed when the process that asked for the run exits first. */
    bool runs_outlive_process;
};

/* Opens the store at `path`, or the default store if `path` is NULL. A missing store is created
 * only if `may_create` is true. If any keys are `given`, only those keys are trusted. Otherwise the
 * runs whose broker died are recorded and cleaned up first. */
int backend_open_local(struct broker *broker, const char *path, bool may_create,
                       const struct keyring *given, struct error *err);
/* Prepares to use a server. No connection is made until the first operation. */
int backend_open_remote(struct broker *broker, const struct remote_settings *settings,
                        struct error *err);

/* Closes a broker that either function above was called on, even if that call failed. */
static inline void backend_close(struct broker *broker)
{
    if (broker->backend)
        broker->backend->close(broker);
}
