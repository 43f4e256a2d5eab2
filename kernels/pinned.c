/* A cache of pinned buffers. Pinning costs about a millisecond a megabyte and unpinning waits for running kernels, so
 * buffers are kept, in sizes that are powers of two. */
#include "base/numbers.h"
#include "base/settings.h"
#include "kernels/copy.h"
#include "kernels/memory.h"

#include <pthread.h>
#include <stdlib.h>

#define SMALLEST (64 * GYRE_KIB)

typedef struct buffer {
    struct buffer *next;
    gyre_device_t *device;
    void *memory;
    size_t bytes;
    bool taken;
} buffer_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static buffer_t *buffers;

static buffer_t *add(gyre_device_t *device, size_t bytes, size_t room)
{
    size_t size = SMALLEST;
    while (size < bytes)
        size *= 2;
    buffer_t *buffer = size <= room ? malloc(sizeof *buffer) : NULL;
    void *memory = buffer ? gyre_memory_allocate_pinned(device, size) : NULL;
    if (!memory) {
        free(buffer);
        return NULL;
    }
    *buffer = (buffer_t){.next = buffers, .device = device, .memory = memory, .bytes = size};
    buffers = buffer;
    return buffer;
}

void *gyre_pinned_take(gyre_device_t *device, size_t bytes)
{
    pthread_mutex_lock(&lock);
    buffer_t *best = NULL;
    size_t room = gyre_settings.pinned_limit;
    for (buffer_t *buffer = buffers; buffer; buffer = buffer->next) {
        if (buffer->device->dead)
            continue;
        room -= buffer->bytes;
        if (buffer->device == device && !buffer->taken && buffer->bytes >= bytes &&
            (!best || buffer->bytes < best->bytes))
            best = buffer;
    }
    if (!best)
        best = add(device, bytes, room);
    if (best)
        best->taken = true;
    pthread_mutex_unlock(&lock);
    return best ? best->memory : NULL;
}

void gyre_pinned_give_back(void *memory)
{
    pthread_mutex_lock(&lock);
    for (buffer_t *buffer = buffers; buffer; buffer = buffer->next)
        if (buffer->memory == memory)
            buffer->taken = false;
    pthread_mutex_unlock(&lock);
}

void gyre_pinned_trim(void)
{
    for (;;) {
        pthread_mutex_lock(&lock);
        buffer_t **link = &buffers;
        while (*link && (*link)->taken)
            link = &(*link)->next;
        buffer_t *buffer = *link;
        if (buffer)
            *link = buffer->next;
        pthread_mutex_unlock(&lock);
        if (!buffer)
            return;
        gyre_memory_free_pinned(buffer->device, buffer->memory);
        free(buffer);
    }
}
