/* Fill and empty bounce buffers. */
#pragma once

#include "coll/reserve/mappings.h"
#include "kernels/batch.h"

/* Once, before the first chunk. */
void gyre_bounce_upload_tables(const gyre_scope_t *scope, gyre_batch_t *batch);

/* One chunk of all that this rank is the packer of. */
void gyre_bounce_copy(const gyre_scope_t *scope, gyre_batch_t *batch, int slot, uint32_t chunk, bool outward);
