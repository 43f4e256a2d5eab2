/* coll_gyre_reproducible on host memory: a floating-point reduction that combines in rank order, like the kernels. It
 * takes the previous module's place, whose order depends on the size and on the placement of the ranks. */
#pragma once

#include "component/coll/module.h"

typedef struct gyre_chain gyre_chain_t;

/* Does this call need a chain? The same on every rank. */
bool gyre_chain_applies(gyre_module_t *module, const gyre_call_t *call);

/* Each call, and each persistent request, has a tag of its own, so this is called in call order. */
int gyre_chain_tag(gyre_module_t *module, bool persistent);

/* The arguments are host memory. NULL if out of memory. */
gyre_chain_t *gyre_chain_new(gyre_module_t *module, const gyre_arguments_t *arguments, int tag);

/* GYRE_PENDING until the result is there; the next call starts anew. Never blocks. */
gyre_status_t gyre_chain_advance(gyre_chain_t *chain);

void gyre_chain_free(gyre_chain_t *chain);
