/* The allocations that this process lets its neighbours map.
 *
 * They are known by buffer id, never by address. A peer's mapping keeps a freed allocation alive, so the owner looks
 * for frees and withdraws those exports, and the bytes on offer have a budget. The caller holds the engine's lock.
 */
#ifndef GYRE_BTL_EXPORTS_H
#define GYRE_BTL_EXPORTS_H

#include "btl/segment.h"

/* What a peer needs to map an export. Serials are never reused; 0 is no export. */
typedef struct {
    uint64_t serial : 48;
    uint64_t slot : 16;
} gyre_export_t;

/* Offer one of the program's allocations for a call that uses `bytes` of it. No export if mapping it would not pay yet,
 * or breaks the budget, or fails. Release it when no peer uses it any more. */
gyre_export_t gyre_export_offer(gyre_device_t *device, const gyre_memory_t *memory, size_t bytes, uint64_t call);
void gyre_export_release(gyre_export_t export);

/* Offer gyre's own memory, outside the budget, until it is withdrawn or its device dies. */
gyre_export_t gyre_export_own(gyre_device_t *device, const gyre_memory_t *memory);
void gyre_export_withdraw(gyre_export_t export);

/* A stamp stands for a set of peers. These record that all of them have mapped an export, and so will until it is
 * withdrawn. */
bool gyre_export_is_stamped(gyre_export_t export, uint64_t stamp);
void gyre_export_stamp(gyre_export_t export, uint64_t stamp);

/* Look for freed allocations: at one export, a different one each time, or at all. */
void gyre_exports_check_one(void);
void gyre_exports_check_all(void);

/* Withdraw the program's allocations that no call is using. */
void gyre_exports_withdraw_idle(void);

/* Is any of the program's memory on offer? */
bool gyre_exports_any(void);

void gyre_exports_finalize(void);

#endif
