/* Each SM is a byte of /dev/shm, which the clients of an MPS server must share, even between containers. A folder takes
 * only shared locks, so a claim locks a byte first and keeps it if nobody else has. */
#include "kernels/room.h"

#include "base/log.h"
#include "base/numbers.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { KEPT_FRACTION = 5 };

static struct flock byte_of(const gyre_room_t *room, int sm, short type)
{
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = (off_t)(room->key >> 2) + sm, .l_len = 1};
}

static bool set_lock(const gyre_room_t *room, int sm, short type)
{
    struct flock byte = byte_of(room, sm, type);
    return fcntl(room->file, F_OFD_SETLK, &byte) == 0;
}

/* Of other claims. */
static bool is_free(const gyre_room_t *room, int sm)
{
    struct flock byte = byte_of(room, sm, F_WRLCK);
    return fcntl(room->file, F_OFD_GETLK, &byte) == 0 && byte.l_type == F_UNLCK;
}

/* Claims that meet all step back. The last to do so finds the byte free again, so none is passed over. */
static bool take(const gyre_room_t *room, int sm)
{
    while (is_free(room, sm) && set_lock(room, sm, F_RDLCK)) {
        if (is_free(room, sm))
            return true;
        set_lock(room, sm, F_UNLCK);
    }
    return false;
}

/* First blocks are taken from the top, and a claim grows from the bottom. */
void gyre_room_claim(gyre_room_t *room, const gyre_device_t *device)
{
    pid_t owner = device->mps ? 0 : getpid();
    uint64_t gpu = gyre_hash(GYRE_HASH_SEED, &device->uuid, sizeof device->uuid);
    *room = (gyre_room_t){.file = open("/dev/shm", O_RDONLY | O_CLOEXEC), .key = gyre_hash(gpu, &owner, sizeof owner)};
    if (room->file < 0) {
        gyre_warn("no kernel of an enqueued call may wait, since /dev/shm does not open: %s", strerror(errno));
        *room = (gyre_room_t){0};
        return;
    }
    int offered = device->multiprocessors - 1, first = offered - 1;
    while (first >= 0 && !take(room, first))
        first--;
    if (first < 0) {
        gyre_log(GYRE_LOG_SETUP, "GPU %s has no room left for waiting blocks", device->bus_id);
        close(room->file);
        *room = (gyre_room_t){0};
        return;
    }
    room->blocks = 1;
    room->end = (int)gyre_min((size_t)first, (size_t)(offered - device->multiprocessors / KEPT_FRACTION));
}

int gyre_room_left(const gyre_room_t *room)
{
    int left = 0;
    for (int sm = 0; sm < room->end; sm++)
        left += is_free(room, sm);
    return left;
}

int gyre_room_grow(gyre_room_t *room, int blocks)
{
    int taken = 0;
    for (int sm = 0; sm < room->end && taken < blocks; sm++)
        taken += take(room, sm);
    room->blocks += taken;
    return taken;
}

void gyre_room_shrink(gyre_room_t *room)
{
    for (int sm = 0; sm < room->end; sm++)
        set_lock(room, sm, F_UNLCK);
    room->blocks = room->blocks > 0;
}

/* Closing alone would leave the locks to a forked child. */
void gyre_room_release(gyre_room_t *room)
{
    if (room->blocks) {
        fcntl(room->file, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK, .l_whence = SEEK_SET});
        close(room->file);
    }
    *room = (gyre_room_t){0};
}
