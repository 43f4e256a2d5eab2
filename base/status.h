/* The one status type. An error is logged where it is found; callers only pass it on. */
#pragma once

typedef enum {
    GYRE_OK = 0,
    GYRE_PENDING, /* not finished yet: ask again */
    GYRE_ERR_MEMORY,
    GYRE_ERR_SYSTEM,
    GYRE_ERR_CUDA,
    GYRE_ERR_NETWORK,
    GYRE_ERR_INVALID,
    GYRE_ERR_UNSUPPORTED,
    GYRE_ERR_MISMATCH, /* the ranks were asked to do different things */
    GYRE_ERR_RANGE,    /* a count runs past the end of its allocation */
    GYRE_ERR_TIMEOUT,
    GYRE_ERR_PEER, /* another rank failed */
    GYRE_ERR_LOST, /* another rank's process is gone */
    GYRE_FALLBACK, /* no error, and it ends a call as early as one: take another way */
} gyre_status_t;

const char *gyre_status_text(gyre_status_t status);
