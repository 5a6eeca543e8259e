/* Postpones Ctrl-Z while this process holds a lock that other processes need.
 *
 * While any thread is inside a DELAY_STOPS scope, SIGTSTP, SIGTTIN and SIGTTOU do not stop the
 * process. The last thread to leave such a scope delivers the signal, unless SIGCONT has arrived
 * meanwhile. Scopes may nest. SIGSTOP cannot be postponed. */
#pragma once

#include <signal.h>

#include "base/auto_cleanup.h"

#define DELAY_STOPS \
    OWNED(stop_delay_end) __attribute__((unused)) sigset_t mask_before_delay = stop_delay_begin()

/* Returns the calling thread's signal mask, which stop_delay_end restores. */
sigset_t stop_delay_begin(void);
void stop_delay_end(const sigset_t *mask);
