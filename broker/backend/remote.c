/* Implements the backend that works through a server, with the client in broker/remote. */
#include "broker/backend/backend.h"

/* The client has no store of its own, in which keys could be retired, trusted or distrusted. */
static int list_no_keys(const struct broker *broker, struct buffer *known, struct error *err)
{
    return 0;
}

static const struct backend remote_backend = {
    .run = remote_run,
    .put = remote_put,
    .fork = remote_fork,
    .reset = remote_reset,
    .merge = remote_merge,
    .drop = remote_drop,
    .rename = remote_rename,
    .seal = remote_seal,
    .live_runs = remote_live_runs,
    .cancel = remote_cancel,
    .follow = remote_follow,
    .session_start = remote_session_start,
    .session_list = remote_session_list,
    .session_describe = remote_session_describe,
    .session_stop = remote_session_stop,
    .session_check_port = remote_session_check_port,
    .session_connect = remote_session_connect,
    .channels = remote_channels,
    .history = remote_history,
    .grants = remote_grants,
    .prefetch = remote_prefetch,
    .prefetch_entry = remote_prefetch_entry,
    .tar = remote_tar,
    .receipt = remote_receipt,
    .verify = remote_verify,
    .report = remote_report,
    .export = remote_export,
    .checkpoint = remote_checkpoint,
    .public_key = remote_public_key,
    .known_keys = list_no_keys,
    .close = remote_close,
    .runs_outlive_process = true,
};

int backend_open_remote(struct broker *broker, const struct remote_settings *settings,
                        struct error *err)
{
    broker->backend = &remote_backend;
    return remote_open(broker, settings, err);
}
