/* The cache of mappings. An owner reuses a slot only when no peer maps it, so opening and closing never meet in one. */
#include "btl/imports.h"

#include "kernels/activity.h"
#include "kernels/memory.h"

#include <pthread.h>
#include <stdlib.h>

typedef struct {
    _Atomic uint64_t serial; /* 0 if there is none */
    uint64_t address;
    bool lasting;
} mapping_t;

struct gyre_imports {
    gyre_imports_t *next;
    gyre_device_t *device;
    gyre_segment_t *segment;
    uint64_t proven; /* an export's serial */
    mapping_t mappings[GYRE_EXPORTS];
};

static gyre_imports_t *_Atomic all;
static atomic_int watched;
static pthread_mutex_t closing = PTHREAD_MUTEX_INITIALIZER;

gyre_imports_t *gyre_imports_find(gyre_device_t *device, gyre_segment_t *segment)
{
    gyre_imports_t *imports = all;
    while (imports && (imports->device != device || imports->segment != segment))
        imports = imports->next;
    if (!imports && (imports = calloc(1, sizeof *imports))) {
        imports->next = all;
        imports->device = device;
        imports->segment = segment;
        all = imports;
    }
    return imports;
}

static void close_mapping(gyre_imports_t *imports, int slot)
{
    mapping_t *mapping = &imports->mappings[slot];
    gyre_memory_unmap(imports->device, mapping->address);
    watched -= !mapping->lasting;
    mapping->serial = 0;
    imports->segment->head->exports[slot].importers--;
}

static bool may_close(gyre_device_t *device, gyre_urgency_t urgency)
{
    return urgency == GYRE_CLOSE_NOW ||
           (urgency == GYRE_CLOSE_SOON ? gyre_device_is_idle_or_never_will_be : gyre_device_is_idle)(device);
}

static bool close_stale(gyre_imports_t *imports, gyre_urgency_t urgency)
{
    for (int slot = 0; slot < GYRE_EXPORTS; slot++) {
        uint64_t serial = imports->mappings[slot].serial;
        if (!serial || serial == imports->segment->head->exports[slot].serial)
            continue;
        if (!may_close(imports->device, urgency))
            return false;
        close_mapping(imports, slot);
    }
    return true;
}

bool gyre_imports_close_stale(gyre_urgency_t urgency)
{
    if ((urgency == GYRE_CLOSE_NOW ? pthread_mutex_lock : pthread_mutex_trylock)(&closing) != 0)
        return false;
    bool closed = true;
    for (gyre_imports_t *imports = all; imports; imports = imports->next)
        closed &= close_stale(imports, urgency);
    pthread_mutex_unlock(&closing);
    return closed;
}

static gyre_status_t open_mapping(gyre_imports_t *imports, const CUipcMemHandle *handle, uint64_t *address)
{
    gyre_status_t status = gyre_memory_map(imports->device, handle, address);
    if (status == GYRE_PENDING && gyre_imports_close_stale(GYRE_CLOSE_IF_IDLE))
        status = gyre_memory_map(imports->device, handle, address);
    return status == GYRE_PENDING ? GYRE_ERR_CUDA : status;
}

gyre_status_t gyre_import_map(gyre_imports_t *imports, gyre_export_t export, bool lasting, uint64_t *address)
{
    mapping_t *mapping = &imports->mappings[export.slot];
    uint64_t serial = atomic_load_explicit(&mapping->serial, memory_order_acquire);
    if (serial) { /* another's only if the owner gave up on the call that mapped it */
        *address = serial == export.serial ? mapping->address : 0;
        return *address ? GYRE_OK : GYRE_ERR_PEER;
    }
    gyre_export_slot_t *slot = &imports->segment->head->exports[export.slot];
    slot->importers++;
    gyre_status_t status = open_mapping(imports, &slot->handle, address);
    if (status != GYRE_OK) {
        slot->importers--;
        return status;
    }
    mapping->address = *address;
    mapping->lasting = lasting;
    watched += !lasting;
    mapping->serial = export.serial;
    return GYRE_OK;
}

bool gyre_import_is_proven(const gyre_imports_t *imports, gyre_export_t export)
{
    return imports->proven == export.serial;
}

void gyre_import_set_proven(gyre_imports_t *imports, gyre_export_t export)
{
    imports->proven = export.serial;
}

bool gyre_imports_any(void)
{
    return watched > 0;
}

void gyre_imports_finalize(void)
{
    for (gyre_imports_t *imports = atomic_exchange(&all, NULL), *next; imports; imports = next) {
        next = imports->next;
        for (int slot = 0; slot < GYRE_EXPORTS; slot++)
            if (imports->mappings[slot].serial)
                close_mapping(imports, slot);
        free(imports);
    }
}
