#include "broker/mcp/answer_deadline.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>

enum {
    USUAL_TIMEOUT_MS = 50 * 1000,
};

bool answer_deadline_applies(const struct mcp_call *call, const struct limits *limits)
{
    return !call->terms->limits.of[LIMIT_TIMEOUT] &&
           limits->of[LIMIT_TIMEOUT] <= limit_rules[LIMIT_TIMEOUT].default_value;
}

uint64_t answer_deadline_timeout(const struct mcp_call *call, const struct limits *limits)
{
    uint64_t most = limits->of[LIMIT_TIMEOUT];
    return answer_deadline_applies(call, limits) && most > USUAL_TIMEOUT_MS ? USUAL_TIMEOUT_MS
                                                                            : most;
}

uint64_t answer_deadline_ms_left(const struct mcp_call *call)
{
    uint64_t spent = clock_ms() - call->arrived_ms;
    return spent < ANSWER_DEADLINE_MS ? ANSWER_DEADLINE_MS - spent : 0;
}

int answer_deadline_open(struct answer_deadline *deadline, const struct mcp_call *call,
                         const struct limits *limits, struct error *err)
{
    struct itimerspec when = {0};
    struct epoll_event readable = {.events = EPOLLIN};
    if (answer_deadline_applies(call, limits))
        when.it_value = clock_after_ms((unsigned)answer_deadline_ms_left(call));
    deadline->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    deadline->either = epoll_create1(EPOLL_CLOEXEC);
    if (deadline->timer < 0 || deadline->either < 0 ||
        timerfd_settime(deadline->timer, TFD_TIMER_ABSTIME, &when, NULL) < 0 ||
        epoll_ctl(deadline->either, EPOLL_CTL_ADD, deadline->timer, &readable) < 0 ||
        epoll_ctl(deadline->either, EPOLL_CTL_ADD, call->cancel_fd, &readable) < 0)
        return error_errno(err, errno, "cannot set a timer");
    return 0;
}

void answer_deadline_close(struct answer_deadline *deadline)
{
    fd_close(&deadline->timer);
    fd_close(&deadline->either);
}
