/* Locks a mutex until the end of the enclosing scope. */
#pragma once

#include <pthread.h>

#include "base/auto_cleanup.h"

#define MUTEX_GUARD(mutex) \
    OWNED(mutex_release) __attribute__((unused)) pthread_mutex_t *held = mutex_take(mutex)

static inline pthread_mutex_t *mutex_take(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    return mutex;
}

static inline void mutex_release(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}
