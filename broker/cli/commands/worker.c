/* Implements the command `worker`, which carries out one run in a cluster's pod. */
#include "broker/cluster/worker.h"
#include "broker/cli/cancel.h"
#include "broker/cli/command.h"

static int work(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    struct run_request request = {0};
    return cancel_listen(&request, err) < 0 ? -1 : worker_serve(broker, &request, err);
}

const struct command command_worker = {
    .name = "worker",
    .operands = "",
    .summary = "Carry out one run in a pod, for 'serve --kubernetes'",
    .details = "The broker starts it, and tells it all that it needs. Its store is only room to "
               "work in.\n",
    .execute = work,
    .remote = REMOTE_IGNORED,
    .new_store = NEW_STORE_SILENT,
};
