#include "base/os/defer_suspend.h"

#include <stdatomic.h>
#include <stdbool.h>

#include "base/mutex.h"

static const int job_signals[] = {SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static unsigned open_scopes;
static bool caught[COUNT_OF(job_signals)];
static atomic_int pending_stop; /* This is a signal's number, or 0. */

static void on_signal(int number)
{
    pending_stop = number == SIGCONT ? 0 : number;
}

/* Blocking a signal is not enough, because the kernel would deliver it to another thread. A signal
 * that the program ignores is left alone. */
static void catch_signals(void)
{
    const struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    for (size_t i = 0; i < COUNT_OF(job_signals); i++) {
        struct sigaction present;
        caught[i] = sigaction(job_signals[i], NULL, &present) == 0 &&
                    present.sa_handler == SIG_DFL && sigaction(job_signals[i], &action, NULL) == 0;
    }
}

static void release_signals(void)
{
    for (size_t i = 0; i < COUNT_OF(job_signals); i++)
        if (caught[i])
            sigaction(job_signals[i], &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    int number = atomic_exchange(&pending_stop, 0);
    if (number == 0)
        return;
    /* The signal goes to this thread, so that the process stops before it can take another lock. */
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, number);
    raise(number);
    pthread_sigmask(SIG_UNBLOCK, &stop, NULL);
}

sigset_t stop_delay_begin(void)
{
    /* A background write to the terminal would otherwise raise SIGTTOU and be retried for ever. */
    sigset_t terminal;
    sigset_t before;
    sigemptyset(&terminal);
    sigaddset(&terminal, SIGTTOU);
    pthread_sigmask(SIG_BLOCK, &terminal, &before);
    MUTEX_GUARD(&mutex);
    if (open_scopes++ == 0)
        catch_signals();
    return before;
}

void stop_delay_end(const sigset_t *mask)
{
    MUTEX_GUARD(&mutex);
    if (--open_scopes == 0)
        release_signals();
    pthread_sigmask(SIG_SETMASK, mask, NULL);
}
