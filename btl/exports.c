/* The table of exports, and when an allocation is worth one. */
#include "btl/exports.h"

#include "base/lock.h"
#include "base/log.h"
#include "base/numbers.h"
#include "base/settings.h"
#include "kernels/hooks.h"
#include "kernels/memory.h"

#include <string.h>

/* Opening and closing a mapping costs each peer over a millisecond, as much as taking this through scratch. Anything
 * smaller is mapped when a second call uses it, or at once on trust: most programs use their buffers again, and each
 * one that is used again wins its trust back. */
#define MAP_AT_ONCE_BYTES (512 * GYRE_MIB)

/* Without the hooks, freed memory comes back only when the peers next look, so by default there is a limit to it. */
#define BUDGET_WITHOUT_HOOKS (4 * GYRE_GIB)

/* A full table or budget evicts only what has not been used for this many uses. Otherwise a program that cycles
 * through more than fits would map and unmap in every call. */
enum { STALE_USES = 4 * GYRE_EXPORTS, PEER_SETS = 8, SIGHTINGS = 1024, TRUST = 4, LONGEST_PAUSE = 1024 };

typedef struct {
    uint64_t id, base;
    uint64_t id_at_base; /* the driver's, which differs for virtual memory */
    size_t bytes;        /* against the budget; 0 for gyre's own */
    uint64_t serial;
    uint64_t last_use;
    uint64_t trusted_in; /* the call that mapped it on trust, until another uses it */
    int users;
    unsigned pause, paused; /* uses to skip after a peer's failure, and how many are left */
    unsigned mapped_by_count;
    uint64_t mapped_by[PEER_SETS];
} entry_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static entry_t entries[GYRE_EXPORTS];
static int top; /* no entry from here on is in use */
static uint64_t serials, uses;
static _Atomic size_t budget_used;
static int trust_spent;

/* Allocations that were seen once, by buffer id, with the call that saw them. */
static struct {
    uint64_t id, call;
} sightings[SIGHTINGS];

static gyre_export_t export_of(const entry_t *entry)
{
    return entry ? (gyre_export_t){.serial = entry->serial, .index = (uint64_t)(entry - entries)} : (gyre_export_t){0};
}

static entry_t *entry_of(gyre_export_t export)
{
    return export.serial && entries[export.index].serial == export.serial ? &entries[export.index] : NULL;
}

static entry_t *find(uint64_t id)
{
    for (entry_t *entry = entries; entry < entries + top; entry++)
        if (entry->id == id && entry->serial)
            return entry;
    return NULL;
}

static gyre_export_entry_t *shared_entry(const entry_t *entry)
{
    return &gyre_peer_self()->head->exports[entry - entries];
}

/* With the hooks, peers close their mappings when their own programs next wait for the GPU, which is safer. */
static void withdraw(entry_t *entry)
{
    shared_entry(entry)->serial = 0;
    if (shared_entry(entry)->importers > 0)
        gyre_peers_post(GYRE_MAIL_STALE, !gyre_hooks_are_placed());
    budget_used -= entry->bytes;
    *entry = (entry_t){0};
    while (top > 0 && !entries[top - 1].serial)
        top--;
}

static void check(entry_t *entry)
{
    bool live = false;
    if (entry->serial && !entry->users &&
        gyre_pointer_query_live(entry->base, entry->id_at_base, &live) == CUDA_SUCCESS && !live)
        withdraw(entry);
}

static void check_all(void)
{
    for (int i = 0; i < top; i++)
        check(&entries[i]);
}

static entry_t *vacancy(void)
{
    for (entry_t *entry = entries; entry < entries + GYRE_EXPORTS; entry++)
        if (!entry->serial && shared_entry(entry)->importers == 0)
            return entry;
    return NULL;
}

static size_t budget(void)
{
    bool unlimited = gyre_settings.mapping_budget == GYRE_NO_BUDGET;
    return unlimited && !gyre_hooks_are_placed() ? BUDGET_WITHOUT_HOOKS : gyre_settings.mapping_budget;
}

static bool evict(uint64_t unused_for)
{
    entry_t *oldest = NULL;
    for (entry_t *entry = entries; entry < entries + top; entry++)
        if (entry->bytes && !entry->users && uses - entry->last_use >= unused_for &&
            (!oldest || entry->last_use < oldest->last_use))
            oldest = entry;
    if (oldest)
        withdraw(oldest);
    return oldest != NULL;
}

/* An entry that is given up is free only once the peers have closed it, so it serves a later use. gyre's own memory
 * cannot wait for that, and has a few entries to itself. */
static entry_t *make_room(size_t charge)
{
    enum { OWN_ENTRIES = 8 };
    check_all();
    while (budget_used + charge > budget())
        if (!evict(STALE_USES))
            return NULL;
    entry_t *entry = vacancy();
    if (!charge || (entry && entry < entries + GYRE_EXPORTS - OWN_ENTRIES))
        return entry;
    evict(STALE_USES);
    return NULL;
}

static bool fill(entry_t *entry, gyre_device_t *device, const gyre_memory_t *memory, size_t charge)
{
    gyre_memory_t first = *memory;
    shared_entry(entry)->is_virtual = memory->kind == GYRE_MEMORY_VIRTUAL;
    if (memory->kind == GYRE_MEMORY_VIRTUAL)
        gyre_pointer_classify(memory->base, &first);
    else if (gyre_memory_export(device, memory->base, &shared_entry(entry)->handle) != GYRE_OK)
        return false;
    *entry =
        (entry_t){.id = memory->id, .base = memory->base, .id_at_base = first.id, .bytes = charge, .serial = ++serials};
    shared_entry(entry)->serial = entry->serial;
    budget_used += charge;
    top = (int)gyre_max((size_t)top, (size_t)(entry - entries) + 1);
    gyre_log(GYRE_LOG_SETUP, "offering an allocation of %zu bytes to the node's ranks", memory->bytes);
    return true;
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

static gyre_export_status_t add(const gyre_use_t *use, entry_t **added)
{
    const gyre_memory_t *memory = use->memory;
    if (memory->bytes > budget())
        return GYRE_EXPORT_OVER_BUDGET;
    bool pays = use->bytes >= MAP_AT_ONCE_BYTES || seen_before(memory->id, use->call);
    if (use->only_mapped || (!pays && trust_spent >= TRUST))
        return GYRE_EXPORT_TOO_EARLY;
    entry_t *entry = *added = make_room(memory->bytes);
    if (!entry || !fill(entry, use->device, memory, memory->bytes))
        return entry ? GYRE_EXPORT_FAILED : GYRE_EXPORT_OVER_BUDGET;
    entry->trusted_in = pays ? 0 : use->call;
    trust_spent += !pays;
    return GYRE_EXPORT_FRESH;
}

static bool is_mapped_by(const entry_t *entry, uint64_t peers)
{
    for (int i = 0; entry && peers && i < PEER_SETS; i++)
        if (entry->mapped_by[i] == peers)
            return true;
    return false;
}

static gyre_export_status_t use_again(const gyre_use_t *use, entry_t *entry)
{
    if (entry->trusted_in && entry->trusted_in != use->call) {
        entry->trusted_in = 0;
        trust_spent--;
    }
    if (is_mapped_by(entry, use->peers))
        return GYRE_EXPORT_MAPPED;
    if (!use->only_mapped && entry->paused == 0)
        return GYRE_EXPORT_FRESH;
    entry->paused -= entry->paused > 0;
    return GYRE_EXPORT_FAILED;
}

gyre_export_status_t gyre_export_acquire(const gyre_use_t *use, gyre_export_t *export)
{
    GYRE_LOCK(&lock);
    uses++;
    entry_t *entry = find(use->memory->id);
    gyre_export_status_t status = entry ? use_again(use, entry) : add(use, &entry);
    *export = export_of(status <= GYRE_EXPORT_FRESH ? entry : NULL);
    if (status <= GYRE_EXPORT_FRESH) {
        entry->users++;
        entry->last_use = uses;
    }
    return status;
}

void gyre_export_release(gyre_export_t export)
{
    if (!export.serial)
        return;
    GYRE_LOCK(&lock);
    entry_t *entry = entry_of(export);
    if (entry)
        entry->users--;
}

gyre_export_t gyre_export_own(gyre_device_t *device, const gyre_memory_t *memory)
{
    GYRE_LOCK(&lock);
    entry_t *entry = find(memory->id);
    if (!entry && (entry = make_room(0)) && !fill(entry, device, memory, 0))
        entry = NULL;
    return export_of(entry);
}

void gyre_export_withdraw(gyre_export_t export)
{
    GYRE_LOCK(&lock);
    entry_t *entry = entry_of(export);
    if (entry)
        withdraw(entry);
}

void gyre_export_set_mapped_by(gyre_export_t export, uint64_t peers, bool mapped)
{
    GYRE_LOCK(&lock);
    entry_t *entry = entry_of(export);
    if (!entry || is_mapped_by(entry, peers))
        return;
    if (mapped)
        entry->mapped_by[entry->mapped_by_count++ % PEER_SETS] = peers;
    else
        entry->paused = entry->pause = (unsigned)gyre_min(2 * entry->pause + 1, LONGEST_PAUSE);
}

bool gyre_export_is_mapped_by(gyre_export_t export, uint64_t peers)
{
    GYRE_LOCK(&lock);
    return is_mapped_by(entry_of(export), peers);
}

void gyre_exports_withdraw_at(uint64_t base)
{
    GYRE_LOCK(&lock);
    for (int i = 0; i < top; i++)
        if (entries[i].bytes && entries[i].base == base && !entries[i].users)
            withdraw(&entries[i]);
}

void gyre_exports_withdraw_within(uint64_t address, uint64_t bytes)
{
    GYRE_LOCK(&lock);
    for (entry_t *entry = entries; entry < entries + top; entry++)
        if (entry->bytes && entry->base < address + bytes && address < entry->base + entry->bytes && !entry->users)
            withdraw(entry);
}

void gyre_exports_check_one(void)
{
    static int next;
    GYRE_LOCK(&lock);
    next = next + 1 < top ? next + 1 : 0;
    check(&entries[next]);
}

void gyre_exports_check_all(void)
{
    GYRE_LOCK(&lock);
    check_all();
}

void gyre_exports_withdraw_idle(void)
{
    GYRE_LOCK(&lock);
    while (evict(0)) {
    }
}

bool gyre_exports_any(void)
{
    return budget_used > 0;
}

bool gyre_exports_are_held(void)
{
    for (const gyre_peer_t *peer = gyre_peer_newest(); peer; peer = peer->next)
        for (int i = 0; i < GYRE_EXPORTS; i++)
            if (!peer->head->exports[i].serial && peer->head->exports[i].importers > 0)
                return true;
    return false;
}

void gyre_exports_finalize(void)
{
    memset(entries, 0, sizeof entries);
    top = trust_spent = 0;
    budget_used = 0;
}
