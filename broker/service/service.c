#include "broker/service/service.h"

#include <malloc.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "broker/run/image_choice.h"
#include "broker/run/inputs.h"
#include "executor/cgroup/cgroup_parent.h"

enum {
    MAX_ARENAS = 4,
    MMAP_THRESHOLD_BYTES = 1024 * 1024,
};

/* A URL is not tried, because only a run may use the network. */
static int check_inputs(const struct broker *broker, const struct run_request *terms,
                        const struct policy *policy, struct grants *grants, struct error *err)
{
    OWNED(inputs_free) struct inputs inputs = {0};
    if (inputs_parse_operators(terms->inputs, grants, policy, &inputs, err) < 0)
        return -1;
    BUFFER_EACH (const struct input, input, &inputs.all)
        if (inputs_check_exists(broker, input, err) < 0)
            return error_wrap(err, "input '%s'", input->name);
    return 0;
}

static int check_terms(const struct broker *broker, const struct run_request *terms,
                       struct error *err)
{
    OWNED_POLICY policy = {0};
    OWNED(grants_free) struct grants grants = {.in_cluster = terms->cluster};
    struct limits limits = terms->limits;
    struct image_choice choice = {0};
    bool valid = policy_load(broker, &policy, err) == 0 &&
                 policy_resolve_limits(&policy, &(struct limits){0}, &limits, err) == 0 &&
                 grants_add(&grants, broker, &policy, &terms->grants, err) == 0 &&
                 check_inputs(broker, terms, &policy, &grants, err) == 0 &&
                 (terms->image ? image_choice_make(broker, terms, &policy, &choice, err)
                               : engine_find(terms->engine, &choice.engine, err)) == 0;
    image_choice_free(&choice);
    return valid ? run_check_store(broker, err) : -1;
}

static int listen_for_signals(struct error *err)
{
    sigset_t ending;
    sigemptyset(&ending);
    sigaddset(&ending, SIGTERM);
    sigaddset(&ending, SIGINT);
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN) /* nohup is honoured */
        sigaddset(&ending, SIGHUP);
    signal(SIGPIPE, SIG_IGN);
    /* SIGTSTP and SIGTTOU would suspend the watchdogs, and leave the code running. */
    signal(SIGTSTP, SIG_IGN);
    signal(SIGTTOU, SIG_IGN);
    sigprocmask(SIG_BLOCK, &ending, NULL);
    int signals = signalfd(-1, &ending, SFD_CLOEXEC | SFD_NONBLOCK);
    return signals < 0 ? error_errno(err, errno, "cannot listen for signals") : signals;
}

int service_start(struct service *service, const struct broker *broker,
                  const struct run_request *terms, size_t workers, struct error *err)
{
    *service = (struct service){
        .terms = terms, .handles = store_pool_new(store_path(broker->store)), .signals = -1};
    if (!service->handles)
        return error_memory(err);
    if (check_terms(broker, terms, err) < 0)
        return -1;
    /* By default glibc keeps each thread's peak memory, and every fork copies its page tables. */
    mallopt(M_ARENA_MAX, MAX_ARENAS);
    mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES);
    json_object_seed(0);
    cgroup_parent_hold(true);
    service->signals = listen_for_signals(err);
    return service->signals < 0 ? -1 : run_scheduler_start(workers, &service->pool, err);
}

bool service_take_signal(const struct service *service)
{
    struct signalfd_siginfo info;
    return read(service->signals, &info, sizeof info) > 0;
}

void service_stop(struct service *service)
{
    run_scheduler_stop(TAKE(service->pool));
    store_pool_free(TAKE(service->handles));
    fd_close(&service->signals);
    cgroup_parent_hold(false);
}
