/* This process's mappings of its neighbours' exports. A mapping stays until its owner withdraws the export.
 *
 * Closing one waits for the process's running kernels, so it is done in two steps: the sweep, under the engine's lock
 * like the rest, only sets mappings aside, and they are closed later by someone who may block.
 */
#ifndef GYRE_BTL_IMPORTS_H
#define GYRE_BTL_IMPORTS_H

#include "btl/exports.h"

/* The mappings of one segment's exports in one device. */
typedef struct gyre_imports gyre_imports_t;

/* NULL if out of memory. Good until the end. */
gyre_imports_t *gyre_imports_find(gyre_device_t *device, gyre_segment_t *segment);

/* The address of an export, which is mapped if need be. A `lasting` mapping is not worth watching. */
gyre_status_t gyre_import_map(gyre_imports_t *imports, gyre_export_t export, bool lasting, uint64_t *address);

/* Set aside the mappings whose exports are withdrawn. */
void gyre_imports_sweep(void);

/* Is there any mapping whose export may yet be withdrawn? */
bool gyre_imports_any(void);

/* Is anything set aside and not yet closed? Needs no lock. */
bool gyre_imports_are_stale(void);

/* Close what was set aside. Blocks; needs no lock. */
void gyre_imports_close_stale(void);

void gyre_imports_finalize(void);

#endif
