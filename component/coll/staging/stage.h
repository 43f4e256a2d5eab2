/* Staging: host copies of a call's device buffers. They are laid out like them or, where that would be mostly gaps,
 * packed. Either way the previous module gets the same counts and sizes of types as the other ranks give theirs. */
#pragma once

#include "component/coll/staging/repack.h"
#include "component/coll/staging/spread.h"
#include "kernels/copy.h"

typedef struct {
    void *memory;
    size_t bytes;
    gyre_slab_t *slab; /* if it is pinned */
    bool packed;
    int64_t shift; /* from a byte of the program's to its copy, unless packed */
} gyre_staging_buffer_t;

/* Zeroed, it holds nothing. */
typedef struct {
    gyre_staging_buffer_t host[2];
    int host_of[2];             /* by slot */
    gyre_repack_t *repack;      /* between the staging buffers and the previous module, for some calls */
    gyre_spread_t *spread;      /* for a reduction on packed staging buffers */
    gyre_arguments_t arguments; /* for the previous module */
} gyre_stage_t;

/* Can the previous module take this call as it is? */
bool gyre_stage_is_needless(const gyre_call_t *call, bool needs_one_kind);

/* A lasting stage is pageable: pinned memory is scarce, and dies with its context. */
gyre_status_t gyre_stage_open(gyre_stage_t *stage, const gyre_arguments_t *arguments, const gyre_call_t *call,
                              bool lasting);

/* These wait for their copies. */
gyre_status_t gyre_stage_in(const gyre_stage_t *stage, const gyre_call_t *call);
gyre_status_t gyre_stage_out(const gyre_stage_t *stage, const gyre_call_t *call);

void gyre_stage_close(gyre_stage_t *stage);
