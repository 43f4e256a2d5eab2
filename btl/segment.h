/* Shared memory between the processes of a node.
 *
 * Each process owns one segment, and maps each neighbour's once, whatever communicators they share. A segment is an
 * anonymous file that peers open through /proc: it has no name that could be left behind or met by another job, and
 * only the same user can open it. The caller holds the engine's lock.
 */
#ifndef GYRE_BTL_SEGMENT_H
#define GYRE_BTL_SEGMENT_H

#include "kernels/device.h"

#include <semaphore.h>

enum { GYRE_EXPORTS = 256 };

/* How to find a segment. */
typedef struct {
    uint64_t cookie; /* 0 if there is none */
    int32_t process;
    int32_t descriptor;
} gyre_segment_name_t;

typedef struct {
    _Atomic uint64_t serial;   /* 0: withdrawn */
    _Atomic int32_t importers; /* peers' mappings of it */
    CUipcMemHandle handle;
} gyre_export_slot_t;

/* What neighbours tell a segment's owner. */
enum {
    GYRE_MAIL_STALE = 1, /* an export that someone maps has been withdrawn */
    GYRE_MAIL_NEEDED = 2 /* and an allocation is waiting for that memory */
};

typedef struct {
    uint64_t cookie;
    _Alignas(64) _Atomic uint32_t mail;
    sem_t bell; /* wakes its owner's keeper */
    _Alignas(64) gyre_export_slot_t exports[GYRE_EXPORTS];
} gyre_segment_head_t;

typedef struct gyre_segment {
    struct gyre_segment *next;
    gyre_segment_name_t name;
    gyre_segment_head_t *head;
    char *host_scratch; /* coll_gyre_host_scratch_size bytes, which exist once their owner has reserved them */
    bool pinned;
} gyre_segment_t;

/* This process's, made at the first call. NULL if that fails. */
gyre_segment_t *gyre_segment_own(void);

/* NULL if it cannot be opened. */
gyre_segment_t *gyre_segment_open(const gyre_segment_name_t *name);

/* These four are safe on any thread. The other open segments follow the newest by `next`. */
gyre_segment_t *gyre_segment_newest(void);
_Atomic uint32_t *gyre_segment_mail(void); /* this process's */
void gyre_segments_post(uint32_t mail, bool ring);
bool gyre_segment_owner_is_dead(const gyre_segment_t *segment);

/* The start of a piece of a segment. Peers that use the piece count themselves here, so that its owner can give it up
 * without asking them. */
typedef struct {
    _Atomic int32_t users;
} gyre_piece_head_t;

/* Zeroed memory in this process's segment, with one user; it returns to the segment when it has none. 0 on failure. */
size_t gyre_segment_allocate(size_t bytes);

static inline void *gyre_segment_at(const gyre_segment_t *segment, size_t offset)
{
    return (char *)segment->head + offset;
}

gyre_status_t gyre_segment_reserve_host_scratch(void);

/* Where a device's kernels reach a segment's host scratch. */
gyre_status_t gyre_segment_pin(gyre_segment_t *segment, gyre_device_t *device, uint64_t *address);

void gyre_segment_finalize(void);

#endif
