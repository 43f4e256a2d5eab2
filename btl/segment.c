/* Make, open and divide up segments. */
#include "btl/segment.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/numbers.h"
#include "base/settings.h"
#include "kernels/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* Address space only: pages are reserved as pieces are handed out. Room for some 30,000 warm communicators. */
#define HEAP_END (256 * GYRE_MIB)
#define PIECE_ALIGNMENT 256

typedef struct piece {
    SLIST_ENTRY(piece) link;
    size_t offset;
} piece_t;

/* The pieces of one size. Their last user may be a peer, who tells nobody, so free ones are found by a sweep. */
typedef struct shelf {
    SLIST_ENTRY(shelf) link;
    size_t bytes;
    SLIST_HEAD(pieces, piece) taken, free;
    size_t count, taken_since_sweep;
} shelf_t;

/* A sweep waits until one piece in so many has been taken since the last. That bounds both its cost for each piece, and
 * the share of pieces that are free but not yet found. */
enum { SWEEP_SHARE = 16 };

static gyre_segment_t *_Atomic segments, *_Atomic own; /* the list only grows, so any thread may read it */
static SLIST_HEAD(, shelf) shelves;
static size_t heap_top;

static size_t segment_bytes(void)
{
    return HEAP_END + gyre_settings.host_scratch_size;
}

static void *fail(const char *doing)
{
    gyre_log(GYRE_LOG_PATHS, "cannot %s: %s", doing, strerror(errno));
    return NULL;
}

static gyre_segment_t *map(int descriptor, const gyre_segment_name_t *name)
{
    void *memory = mmap(NULL, segment_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (memory == MAP_FAILED)
        return fail("map shared memory");
    gyre_segment_t *segment = malloc(sizeof *segment);
    if (!segment) {
        munmap(memory, segment_bytes());
        return fail("map shared memory");
    }
    if (name->process == getpid()) /* before the list shows it to other threads */
        sem_init(&((gyre_segment_head_t *)memory)->bell, true, 0);
    madvise(memory, segment_bytes(), MADV_DONTDUMP);
    *segment = (gyre_segment_t){segments, *name, memory, (char *)memory + HEAP_END, false};
    segments = segment;
    return segment;
}

/* Touching a page that the system cannot supply would be a SIGBUS, so each is reserved first. */
static bool reserve(int descriptor, size_t offset, size_t bytes)
{
    do
        errno = posix_fallocate(descriptor, (off_t)offset, (off_t)bytes);
    while (errno == EINTR);
    return errno == 0 || fail("reserve shared memory");
}

static bool size_file(int descriptor)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < segment_bytes()) {
        errno = EFBIG; /* ftruncate would raise SIGXFSZ */
        return false;
    }
    return fchmod(descriptor, S_IRUSR | S_IWUSR) == 0 && ftruncate(descriptor, (off_t)segment_bytes()) == 0;
}

gyre_segment_t *gyre_segment_own(void)
{
    if (own)
        return own;
    gyre_segment_name_t name = {.process = getpid(), .descriptor = memfd_create("gyre", MFD_CLOEXEC)};
    if (name.descriptor < 0)
        return fail("make shared memory");
    if (getrandom(&name.cookie, sizeof name.cookie, GRND_NONBLOCK) != sizeof name.cookie)
        name.cookie = gyre_hash(gyre_clock_ns(), &name.process, sizeof name.process);
    name.cookie |= 1;
    heap_top = gyre_round_up(sizeof(gyre_segment_head_t), PIECE_ALIGNMENT);
    if (!size_file(name.descriptor))
        fail("make shared memory");
    else if (reserve(name.descriptor, 0, heap_top))
        own = map(name.descriptor, &name);
    if (own)
        own->head->cookie = name.cookie;
    else
        close(name.descriptor);
    return own;
}

gyre_segment_t *gyre_segment_open(const gyre_segment_name_t *name)
{
    for (gyre_segment_t *segment = segments; segment; segment = segment->next)
        if (segment->name.cookie == name->cookie)
            return segment;
    /* In another PID namespace the path names some other file, so it is checked before it is opened. */
    char path[64];
    struct stat about;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", name->process, name->descriptor);
    errno = ESRCH;
    bool plausible = stat(path, &about) == 0 && S_ISREG(about.st_mode) && (size_t)about.st_size == segment_bytes();
    int descriptor = plausible ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (descriptor < 0)
        return fail("open another rank's shared memory");
    uint64_t cookie = 0;
    bool right = pread(descriptor, &cookie, sizeof cookie, 0) == sizeof cookie && cookie == name->cookie;
    gyre_segment_t *segment = right ? map(descriptor, name) : fail("open another rank's shared memory");
    close(descriptor);
    return segment;
}

gyre_segment_t *gyre_segment_newest(void)
{
    return segments;
}

_Atomic uint32_t *gyre_segment_mail(void)
{
    static _Atomic uint32_t none;
    gyre_segment_t *segment = own;
    return segment ? &segment->head->mail : &none;
}

void gyre_segments_post(uint32_t mail, bool ring)
{
    for (gyre_segment_t *segment = segments; segment; segment = segment->next) {
        segment->head->mail |= mail;
        if (ring)
            sem_post(&segment->head->bell);
    }
}

bool gyre_segment_owner_is_dead(const gyre_segment_t *segment)
{
    return kill(segment->name.process, 0) != 0 && errno == ESRCH;
}

static shelf_t *find_shelf(size_t bytes)
{
    shelf_t *shelf = NULL;
    SLIST_FOREACH (shelf, &shelves, link)
        if (shelf->bytes == bytes)
            return shelf;
    if ((shelf = calloc(1, sizeof *shelf))) {
        shelf->bytes = bytes;
        SLIST_INSERT_HEAD(&shelves, shelf, link);
    }
    return shelf;
}

static void sweep(shelf_t *shelf)
{
    struct pieces unswept = shelf->taken;
    SLIST_INIT(&shelf->taken);
    for (piece_t *piece; (piece = SLIST_FIRST(&unswept));) {
        SLIST_REMOVE_HEAD(&unswept, link);
        gyre_piece_head_t *head = gyre_segment_at(own, piece->offset);
        struct pieces *list = atomic_load_explicit(&head->users, memory_order_acquire) ? &shelf->taken : &shelf->free;
        SLIST_INSERT_HEAD(list, piece, link);
    }
    shelf->taken_since_sweep = 0;
}

static bool extend(shelf_t *shelf)
{
    piece_t *piece = malloc(sizeof *piece);
    if (!piece || heap_top + shelf->bytes > HEAP_END || !reserve(own->name.descriptor, heap_top, shelf->bytes)) {
        free(piece);
        return false;
    }
    piece->offset = heap_top;
    heap_top += shelf->bytes;
    shelf->count++;
    SLIST_INSERT_HEAD(&shelf->free, piece, link);
    return true;
}

size_t gyre_segment_allocate(size_t bytes)
{
    /* Few sizes, so that pieces find new owners. */
    shelf_t *shelf = gyre_segment_own() ? find_shelf(gyre_round_up(bytes, 4 * GYRE_KIB)) : NULL;
    if (!shelf)
        return 0;
    if (SLIST_EMPTY(&shelf->free) && (shelf->taken_since_sweep >= shelf->count / SWEEP_SHARE || !extend(shelf)))
        sweep(shelf);
    if (SLIST_EMPTY(&shelf->free) && !extend(shelf))
        return 0;
    piece_t *piece = SLIST_FIRST(&shelf->free);
    SLIST_REMOVE_HEAD(&shelf->free, link);
    SLIST_INSERT_HEAD(&shelf->taken, piece, link);
    shelf->taken_since_sweep++;
    gyre_piece_head_t *head = memset(gyre_segment_at(own, piece->offset), 0, shelf->bytes);
    head->users = 1;
    return piece->offset;
}

gyre_status_t gyre_segment_reserve_host_scratch(void)
{
    static size_t reserved_for; /* a segment's cookie */
    if (reserved_for != own->name.cookie && !reserve(own->name.descriptor, HEAP_END, gyre_settings.host_scratch_size))
        return GYRE_ERR_MEMORY;
    reserved_for = own->name.cookie;
    return GYRE_OK;
}

gyre_status_t gyre_segment_pin(gyre_segment_t *segment, gyre_device_t *device, uint64_t *address)
{
    segment->pinned = true;
    return gyre_memory_pin(device, segment->host_scratch, gyre_settings.host_scratch_size, address);
}

static void forget(struct pieces *pieces)
{
    for (piece_t *piece; (piece = SLIST_FIRST(pieces)); free(piece))
        SLIST_REMOVE_HEAD(pieces, link);
}

void gyre_segment_finalize(void)
{
    if (own)
        close(own->name.descriptor);
    for (gyre_segment_t *segment; (segment = segments);) {
        segments = segment->next;
        if (segment->pinned)
            gyre_memory_unpin(segment->host_scratch);
        munmap(segment->head, segment_bytes());
        free(segment);
    }
    for (shelf_t *shelf; (shelf = SLIST_FIRST(&shelves));) {
        SLIST_REMOVE_HEAD(&shelves, link);
        forget(&shelf->taken);
        forget(&shelf->free);
        free(shelf);
    }
    own = NULL;
}
