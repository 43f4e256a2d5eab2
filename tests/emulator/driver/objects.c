/* The table of handles. A handle is a serial number above the index of its slot. */
#include "tests/emulator/driver/objects.h"

#include <stdlib.h>

enum { MOST_OBJECTS = 1 << 18 };

static gyre_emu_object_t *slots[MOST_OBJECTS];
static size_t first_free, slots_used;

void *gyre_emu_object_new(gyre_emu_object_kind_t kind, size_t bytes, CUcontext context)
{
    static uint64_t serial;
    while (first_free < MOST_OBJECTS && slots[first_free])
        first_free++;
    gyre_emu_object_t *object = first_free < MOST_OBJECTS ? calloc(1, bytes) : NULL;
    if (!object)
        return NULL;
    *object = (gyre_emu_object_t){kind, gyre_emu_pointer(++serial * MOST_OBJECTS + first_free), context, free};
    slots[first_free] = object;
    slots_used = gyre_max(slots_used, first_free + 1);
    return object;
}

void *gyre_emu_object_find(gyre_emu_object_kind_t kind, const void *handle)
{
    gyre_emu_object_t *object = slots[(uintptr_t)handle % MOST_OBJECTS];
    return object && object->handle == handle && object->kind == kind ? object : NULL;
}

static void destroy(size_t slot)
{
    gyre_emu_object_t *object = slots[slot];
    slots[slot] = NULL;
    first_free = gyre_min(first_free, slot);
    object->dispose(object);
}

CUresult gyre_emu_object_destroy(gyre_emu_object_kind_t kind, const void *handle)
{
    if (!gyre_emu_object_find(kind, handle))
        return CUDA_ERROR_INVALID_HANDLE;
    destroy((uintptr_t)handle % MOST_OBJECTS);
    return CUDA_SUCCESS;
}

void gyre_emu_objects_destroy(CUcontext context)
{
    for (size_t slot = 0; slot < slots_used; slot++)
        if (slots[slot] && slots[slot]->context == context)
            destroy(slot);
}
