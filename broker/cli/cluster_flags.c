#include "broker/cli/cluster_flags.h"

#include <string.h>

enum {
    MINUTE_MS = 60 * 1000,
    DAY_MS = 24 * 60 * MINUTE_MS,
    MIN_TIMEOUT_MS = 6 * WORKER_HEARTBEAT_MS,
};

static int read_time(const struct arguments *arguments, const char *flag, uint64_t *ms,
                     struct error *err)
{
    if (arguments_number(arguments, flag, units_parse_time, ms, err) < 0)
        return -1;
    if (*ms < MIN_TIMEOUT_MS || *ms > DAY_MS)
        return error_set(err, ERROR_INVALID, "--%s: choose from %s to %s", flag,
                         units_time(MIN_TIMEOUT_MS).text, units_time(DAY_MS).text);
    return 0;
}

static int refuse_cluster_flags(const struct arguments *arguments, struct error *err)
{
    static const struct flag flags[] = {CLUSTER_FLAGS};
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if (arguments_has(arguments, flags[i].name))
            return error_set(err, ERROR_INVALID, "--%s is about a cluster; add --kubernetes",
                             flags[i].name);
    return 0;
}

int cluster_flags_read(const struct arguments *arguments, struct cluster_settings *settings,
                       struct error *err)
{
    if (!arguments_has(arguments, "kubernetes"))
        return refuse_cluster_flags(arguments, err);
    *settings = (struct cluster_settings){
        .kube = {.url = arguments_value(arguments, "kube-api"),
                 .token_file = arguments_value(arguments, "kube-token-file"),
                 .authority = arguments_value(arguments, "kube-ca"),
                 .namespace = arguments_value(arguments, "namespace")},
        .template = arguments_value(arguments, "pod-template") ?: "worker",
        .advertise = arguments_value(arguments, "advertise"),
        .insecure_http = arguments_has(arguments, "insecure-http"),
        .start_ms = 5 * MINUTE_MS,
        .silence_ms = MINUTE_MS / 2,
        .transfer_ms = 10 * MINUTE_MS,
    };
    const char *engine = arguments_value(arguments, "engine") ?: bubblewrap_engine.name;
    if (strcasecmp(engine, bubblewrap_engine.name) != 0 || arguments_has(arguments, "runtime"))
        return error_set(err, ERROR_INVALID,
                         "a pod's engine is bubblewrap; leave out --engine and --runtime");
    if (!settings->advertise)
        return error_set(err, ERROR_INVALID,
                         "say where pods reach this server, as in --advertise $POD_IP");
    if (read_time(arguments, "start-timeout", &settings->start_ms, err) < 0 ||
        read_time(arguments, "silence-timeout", &settings->silence_ms, err) < 0 ||
        read_time(arguments, "transfer-timeout", &settings->transfer_ms, err) < 0)
        return -1;
    return 1;
}
