/* The table of exports, and when an allocation is worth one. */
#include "btl/exports.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/numbers.h"
#include "base/settings.h"
#include "kernels/memory.h"

#include <string.h>

/* Opening and closing a mapping costs each peer over a millisecond, as much as taking this through scratch. Anything
 * smaller is mapped when a second call uses it, or at once on trust: most programs use their buffers again, and each
 * one that is used again wins its trust back. */
#define MAP_AT_ONCE_BYTES (512 * GYRE_MIB)

/* A full table or budget evicts only what has not been used for this many offers. Otherwise a program that cycles
 * through more than fits would map and unmap in every call. */
enum { STALE_OFFERS = 4 * GYRE_EXPORTS, STAMPS = 8, SIGHTINGS = 1024, TRUST = 4 };

typedef struct {
    uint64_t id, base;
    size_t bytes; /* against the budget; 0 for gyre's own */
    uint64_t serial;
    uint64_t last_offer;
    uint64_t trusted_in; /* the call that mapped it on trust, until another uses it */
    int users;
    unsigned stamp_count;
    uint64_t stamps[STAMPS];
} entry_t;

static entry_t entries[GYRE_EXPORTS];
static int top; /* no entry from here on is in use */
static uint64_t serials, offers;
static size_t budget_used;
static int trust_spent;

/* Allocations that were seen once, by buffer id, with the call that saw them. */
static struct {
    uint64_t id, call;
} sightings[SIGHTINGS];

static gyre_export_t export_of(const entry_t *entry)
{
    return entry ? (gyre_export_t){.serial = entry->serial, .slot = (uint64_t)(entry - entries)} : (gyre_export_t){0};
}

static entry_t *entry_of(gyre_export_t export)
{
    return export.serial && entries[export.slot].serial == export.serial ? &entries[export.slot] : NULL;
}

static entry_t *find(uint64_t id)
{
    for (entry_t *entry = entries; entry < entries + top; entry++)
        if (entry->id == id && entry->serial)
            return entry;
    return NULL;
}

static void withdraw(entry_t *entry)
{
    gyre_segment_head_t *head = gyre_segment_own()->head;
    head->exports[entry - entries].serial = 0;
    head->drops++;
    budget_used -= entry->bytes;
    *entry = (entry_t){0};
    while (top > 0 && !entries[top - 1].serial)
        top--;
}

static void check(entry_t *entry)
{
    if (entry->serial && !entry->users && !gyre_pointer_is_live(entry->base, entry->id))
        withdraw(entry);
}

void gyre_exports_check_one(void)
{
    static int next;
    next = next + 1 < top ? next + 1 : 0;
    check(&entries[next]);
}

void gyre_exports_check_all(void)
{
    for (int i = 0; i < top; i++)
        check(&entries[i]);
}

static entry_t *vacancy(void)
{
    for (entry_t *entry = entries; entry < entries + GYRE_EXPORTS; entry++)
        if (!entry->serial)
            return entry;
    return NULL;
}

static bool evict(uint64_t unused_for)
{
    entry_t *oldest = NULL;
    for (entry_t *entry = entries; entry < entries + top; entry++)
        if (entry->bytes && !entry->users && offers - entry->last_offer >= unused_for &&
            (!oldest || entry->last_offer < oldest->last_offer))
            oldest = entry;
    if (oldest)
        withdraw(oldest);
    return oldest != NULL;
}

static entry_t *add(gyre_device_t *device, const gyre_memory_t *memory, size_t charge)
{
    gyre_exports_check_all();
    while (!vacancy() || budget_used + charge > gyre_settings.mapping_budget)
        if (!evict(charge ? STALE_OFFERS : 0))
            return NULL;
    entry_t *entry = vacancy();
    int slot = (int)(entry - entries);
    gyre_segment_head_t *head = gyre_segment_own()->head;
    if (gyre_memory_export(device, memory->base, &head->exports[slot].handle) != GYRE_OK)
        return NULL;
    *entry = (entry_t){.id = memory->id, .base = memory->base, .bytes = charge, .serial = ++serials};
    head->exports[slot].serial = entry->serial;
    budget_used += charge;
    top = slot >= top ? slot + 1 : top;
    gyre_log(GYRE_LOG_SETUP, "offering an allocation of %zu bytes to the node's ranks", memory->bytes);
    return entry;
}

static bool seen_before(uint64_t id, uint64_t call)
{
    size_t at = id % SIGHTINGS;
    if (sightings[at].id == id)
        return sightings[at].call != call;
    sightings[at].id = id;
    sightings[at].call = call;
    return false;
}

gyre_export_t gyre_export_offer(gyre_device_t *device, const gyre_memory_t *memory, size_t bytes, uint64_t call)
{
    offers++;
    entry_t *entry = find(memory->id);
    if (entry && entry->trusted_in && entry->trusted_in != call) {
        entry->trusted_in = 0;
        trust_spent--;
    } else if (!entry && memory->bytes <= gyre_settings.mapping_budget) {
        bool pays = bytes >= MAP_AT_ONCE_BYTES || seen_before(memory->id, call);
        entry = pays || trust_spent < TRUST ? add(device, memory, memory->bytes) : NULL;
        if (entry && !pays) {
            entry->trusted_in = call;
            trust_spent++;
        }
    }
    if (entry) {
        entry->users++;
        entry->last_offer = offers;
    }
    return export_of(entry);
}

void gyre_export_release(gyre_export_t export)
{
    entry_t *entry = entry_of(export);
    if (entry)
        entry->users--;
}

gyre_export_t gyre_export_own(gyre_device_t *device, const gyre_memory_t *memory)
{
    entry_t *entry = find(memory->id);
    return export_of(entry ? entry : add(device, memory, 0));
}

void gyre_export_withdraw(gyre_export_t export)
{
    entry_t *entry = entry_of(export);
    if (entry)
        withdraw(entry);
}

bool gyre_export_is_stamped(gyre_export_t export, uint64_t stamp)
{
    const entry_t *entry = entry_of(export);
    for (int i = 0; entry && i < STAMPS; i++)
        if (entry->stamps[i] == stamp)
            return true;
    return false;
}

void gyre_export_stamp(gyre_export_t export, uint64_t stamp)
{
    entry_t *entry = entry_of(export);
    if (entry && !gyre_export_is_stamped(export, stamp))
        entry->stamps[entry->stamp_count++ % STAMPS] = stamp;
}

void gyre_exports_withdraw_idle(void)
{
    while (evict(0)) {
    }
}

bool gyre_exports_any(void)
{
    return budget_used > 0;
}

void gyre_exports_finalize(void)
{
    memset(entries, 0, sizeof entries);
    top = trust_spent = 0;
    budget_used = 0;
}
