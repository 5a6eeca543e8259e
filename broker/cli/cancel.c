#include "broker/cli/cancel.h"

#include <signal.h>
#include <sys/eventfd.h>

#include "broker/core/exit_status.h"

static int cancellation = -1;
static volatile sig_atomic_t code_is_running;
static volatile sig_atomic_t may_exit_early;

static void on_signal(int number)
{
    int saved = errno;
    if (!code_is_running)
        _exit(EXIT_CANCELLED);
    code_is_running = !may_exit_early;
    eventfd_write(cancellation, 1);
    errno = saved;
}

static void on_start(void)
{
    code_is_running = true;
    /* Ctrl-Z would suspend the watchdog and leave the code running. */
    signal(SIGTSTP, SIG_IGN);
    signal(SIGTTOU, SIG_IGN);
}

int cancel_listen(struct run_request *request, struct error *err)
{
    cancellation = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (cancellation < 0)
        return error_errno(err, errno, "cannot listen for signals");
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigfillset(&action.sa_mask);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN) /* A SIGHUP that nohup ignores stays ignored. */
        sigaction(SIGHUP, &action, NULL);
    signal(SIGPIPE, SIG_IGN);
    request->cancel_fd = cancellation;
    request->on_start = on_start;
    return 0;
}

void cancel_allow_early_exit(void)
{
    may_exit_early = true;
}
