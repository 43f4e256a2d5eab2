/* The cache of mappings. */
#include "btl/imports.h"

#include "kernels/memory.h"

#include <pthread.h>
#include <stdlib.h>

typedef struct mapping {
    struct mapping *next; /* once it is set aside */
    gyre_device_t *device;
    uint64_t serial, address;
    bool lasting;
} mapping_t;

struct gyre_imports {
    gyre_imports_t *next;
    gyre_device_t *device;
    gyre_segment_t *segment;
    uint64_t drops;
    mapping_t *mappings[GYRE_EXPORTS];
};

static gyre_imports_t *all;
static int watched;
static mapping_t *_Atomic stale;
static atomic_int unclosed;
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

static void set_aside(mapping_t **slot)
{
    mapping_t *mapping = *slot;
    *slot = NULL;
    watched -= !mapping->lasting;
    unclosed++;
    mapping->next = stale;
    while (!atomic_compare_exchange_weak(&stale, &mapping->next, mapping)) {
    }
}

static void close_stale(void)
{
    pthread_mutex_lock(&closing);
    for (mapping_t *mapping = atomic_exchange(&stale, NULL), *next; mapping; mapping = next) {
        next = mapping->next;
        gyre_memory_unmap(mapping->device, mapping->address);
        free(mapping);
        unclosed--;
    }
    pthread_mutex_unlock(&closing);
}

bool gyre_imports_are_stale(void)
{
    return atomic_load_explicit(&unclosed, memory_order_relaxed) > 0;
}

void gyre_imports_close_stale(void)
{
    if (gyre_imports_are_stale())
        close_stale();
}

void gyre_imports_sweep(void)
{
    for (gyre_imports_t *imports = all; imports; imports = imports->next) {
        gyre_segment_head_t *head = imports->segment->head;
        uint64_t drops = head->drops;
        if (drops == imports->drops)
            continue;
        imports->drops = drops;
        for (int slot = 0; slot < GYRE_EXPORTS; slot++)
            if (imports->mappings[slot] && imports->mappings[slot]->serial != head->exports[slot].serial)
                set_aside(&imports->mappings[slot]);
    }
}

static gyre_status_t open_mapping(gyre_imports_t *imports, gyre_export_t export, uint64_t *address)
{
    const CUipcMemHandle *handle = &imports->segment->head->exports[export.slot].handle;
    gyre_status_t status = gyre_memory_map(imports->device, handle, address);
    if (status != GYRE_PENDING)
        return status;
    gyre_imports_sweep();
    close_stale();
    status = gyre_memory_map(imports->device, handle, address);
    return status == GYRE_PENDING ? GYRE_ERR_CUDA : status;
}

gyre_status_t gyre_import_map(gyre_imports_t *imports, gyre_export_t export, bool lasting, uint64_t *address)
{
    mapping_t **slot = &imports->mappings[export.slot];
    if (*slot && (*slot)->serial == export.serial) {
        *address = (*slot)->address;
        return GYRE_OK;
    }
    if (*slot)
        set_aside(slot);
    mapping_t *mapping = malloc(sizeof *mapping);
    gyre_status_t status = mapping ? open_mapping(imports, export, address) : GYRE_ERR_MEMORY;
    if (status != GYRE_OK) {
        free(mapping);
        return status;
    }
    *mapping = (mapping_t){.device = imports->device, .serial = export.serial, .address = *address, .lasting = lasting};
    *slot = mapping;
    watched += !lasting;
    return GYRE_OK;
}

bool gyre_imports_any(void)
{
    return watched > 0 || gyre_imports_are_stale();
}

void gyre_imports_finalize(void)
{
    while (all) {
        gyre_imports_t *imports = all;
        all = imports->next;
        for (int slot = 0; slot < GYRE_EXPORTS; slot++)
            if (imports->mappings[slot])
                set_aside(&imports->mappings[slot]);
        free(imports);
    }
    close_stale();
}
