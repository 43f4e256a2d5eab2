/* Make this process's segment, and open its peers'. */
#include "btl/peer.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/settings.h"
#include "kernels/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static gyre_peer_t *_Atomic peers, *_Atomic self; /* the list only grows, so it is read without the lock */

static size_t segment_bytes(void)
{
    return GYRE_HEAP_END + gyre_settings.host_scratch_size;
}

static void *fail(const char *doing)
{
    gyre_log(GYRE_LOG_PATHS, "cannot %s: %s", doing, strerror(errno));
    return NULL;
}

static gyre_peer_t *map(int descriptor, const gyre_peer_address_t *address)
{
    void *memory = mmap(NULL, segment_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (memory == MAP_FAILED)
        return fail("map shared memory");
    gyre_peer_t *peer = malloc(sizeof *peer);
    if (!peer) {
        munmap(memory, segment_bytes());
        return fail("map shared memory");
    }
    if (address->process == getpid()) /* before the list shows it to other threads */
        sem_init(&((gyre_segment_head_t *)memory)->bell, true, 0);
    madvise(memory, segment_bytes(), MADV_DONTDUMP);
    *peer = (gyre_peer_t){peers, *address, memory, false};
    peers = peer;
    return peer;
}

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

static gyre_peer_t *make_self(void)
{
    gyre_peer_address_t address = {.process = getpid(), .descriptor = memfd_create("gyre", MFD_CLOEXEC)};
    if (address.descriptor < 0)
        return fail("make shared memory");
    if (getrandom(&address.cookie, sizeof address.cookie, GRND_NONBLOCK) != sizeof address.cookie)
        address.cookie = gyre_hash(gyre_clock_ns(), &address.process, sizeof address.process);
    address.cookie |= 1;
    gyre_peer_t *peer = NULL;
    if (!size_file(address.descriptor))
        fail("make shared memory");
    else if (reserve(address.descriptor, 0, sizeof(gyre_segment_head_t)))
        peer = map(address.descriptor, &address);
    if (peer)
        peer->head->cookie = address.cookie;
    else
        close(address.descriptor);
    return peer;
}

gyre_peer_t *gyre_peer_self(void)
{
    if (self)
        return self;
    GYRE_LOCK(&lock);
    if (!self)
        self = make_self();
    return self;
}

bool gyre_peer_reserve(size_t offset, size_t bytes)
{
    return gyre_peer_self() && reserve(self->address.descriptor, offset, bytes);
}

static gyre_peer_t *open_peer(const gyre_peer_address_t *address)
{
    /* In another PID namespace the path names some other file, so it is checked before it is opened. */
    char path[64];
    struct stat about;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", address->process, address->descriptor);
    errno = ESRCH;
    bool plausible = stat(path, &about) == 0 && S_ISREG(about.st_mode) && (size_t)about.st_size == segment_bytes();
    int descriptor = plausible ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (descriptor < 0)
        return fail("open another rank's shared memory");
    uint64_t cookie = 0;
    bool right = pread(descriptor, &cookie, sizeof cookie, 0) == sizeof cookie && cookie == address->cookie;
    gyre_peer_t *peer = right ? map(descriptor, address) : fail("open another rank's shared memory");
    close(descriptor);
    return peer;
}

gyre_peer_t *gyre_peer_open(const gyre_peer_address_t *address)
{
    GYRE_LOCK(&lock);
    gyre_peer_t *peer = peers;
    while (peer && peer->address.cookie != address->cookie)
        peer = peer->next;
    peer = peer ? peer : open_peer(address);
    return peer;
}

gyre_peer_t *gyre_peer_newest(void)
{
    return peers;
}

_Atomic uint32_t *gyre_peer_mail(void)
{
    static _Atomic uint32_t none;
    gyre_peer_t *peer = self;
    return peer ? &peer->head->mail : &none;
}

void gyre_peers_post(uint32_t mail, bool ring)
{
    for (gyre_peer_t *peer = peers; peer; peer = peer->next) {
        peer->head->mail |= mail;
        if (ring)
            sem_post(&peer->head->bell);
    }
}

bool gyre_peer_is_dead(const gyre_peer_t *peer)
{
    return kill(peer->address.process, 0) != 0 && errno == ESRCH;
}

gyre_status_t gyre_peer_pin(gyre_peer_t *peer, gyre_device_t *device, uint64_t *address)
{
    peer->pinned = true;
    return gyre_memory_pin(device, gyre_peer_at(peer, GYRE_HEAP_END), gyre_settings.host_scratch_size, address);
}

void gyre_peers_finalize(void)
{
    if (self)
        close(self->address.descriptor);
    self = NULL;
    for (gyre_peer_t *peer; (peer = peers); free(peer)) {
        peers = peer->next;
        if (peer->pinned)
            gyre_memory_unpin(gyre_peer_at(peer, GYRE_HEAP_END));
        munmap(peer->head, segment_bytes());
    }
}
