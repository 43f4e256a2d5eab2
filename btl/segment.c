/* Make, open and divide up segments. */
#include "btl/segment.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/numbers.h"
#include "base/settings.h"
#include "kernels/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* Address space only: pages are reserved as pieces are handed out. Room for some 30,000 warm communicators. */
#define HEAP_END (256 * GYRE_MIB)
#define PIECE_ALIGNMENT 256

typedef struct {
    size_t offset, bytes;
} piece_t;

static gyre_segment_t *segments, *own;
static piece_t *pieces;
static size_t piece_count, piece_room, heap_top;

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

static size_t reuse(size_t bytes)
{
    for (size_t i = 0; i < piece_count; i++) {
        gyre_piece_head_t *head = gyre_segment_at(own, pieces[i].offset);
        if (pieces[i].bytes == bytes && atomic_load_explicit(&head->users, memory_order_acquire) == 0) {
            memset(head, 0, bytes);
            return pieces[i].offset;
        }
    }
    return 0;
}

static size_t extend(size_t bytes)
{
    if (piece_count == piece_room) {
        piece_t *more = realloc(pieces, (2 * piece_room + 1) * sizeof *more);
        if (!more)
            return 0;
        pieces = more;
        piece_room = 2 * piece_room + 1;
    }
    if (heap_top + bytes > HEAP_END || !reserve(own->name.descriptor, heap_top, bytes))
        return 0;
    pieces[piece_count++] = (piece_t){heap_top, bytes};
    heap_top += bytes;
    return heap_top - bytes;
}

size_t gyre_segment_allocate(size_t bytes)
{
    if (!gyre_segment_own())
        return 0;
    bytes = gyre_round_up(bytes, 4 * GYRE_KIB); /* few sizes, so that pieces find new owners */
    size_t offset = reuse(bytes);
    if (!offset)
        offset = extend(bytes);
    if (offset)
        ((gyre_piece_head_t *)gyre_segment_at(own, offset))->users = 1;
    return offset;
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

void gyre_segment_finalize(void)
{
    if (own)
        close(own->name.descriptor);
    while (segments) {
        gyre_segment_t *segment = segments;
        segments = segment->next;
        if (segment->pinned)
            gyre_memory_unpin(segment->host_scratch);
        munmap(segment->head, segment_bytes());
        free(segment);
    }
    free(pieces);
    own = NULL;
    pieces = NULL;
    piece_count = piece_room = 0;
}
