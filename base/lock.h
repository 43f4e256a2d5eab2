/* A mutex that is held until the end of a block. */
#pragma once

#include <pthread.h>

static inline void gyre_unlock_on_exit(pthread_mutex_t *const *mutex)
{
    pthread_mutex_unlock(*mutex);
}

#define GYRE_LOCK(mutex)                                                                                               \
    __attribute__((cleanup(gyre_unlock_on_exit), unused)) pthread_mutex_t *const locked_ = (mutex);                    \
    pthread_mutex_lock(locked_)
