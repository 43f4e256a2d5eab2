/* A bundle: make, choose and give up the paths to one peer. */
#include "btl/net/verbs/bundle.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/numbers.h"

#include <string.h>

enum {
    STRIPE_BYTES = 64 * 1024, /* the least that is worth a write of its own: about a microsecond at 400 Gb/s */
    REMEMBERED_FAILURES = 64,
    REMEMBER_SECONDS = 60,
};

/* So that each new communicator does not wait for the same time-out again, while a repaired rail still comes back. */
static struct {
    uint64_t path, until;
} failures[REMEMBERED_FAILURES];

static bool warned;

void gyre_bundle_forget_failures(void)
{
    memset(failures, 0, sizeof failures);
    warned = false;
}

static uint64_t identity(const gyre_path_t *path)
{
    uint64_t hash = gyre_hash(GYRE_HASH_SEED, &path->rail->address, sizeof path->rail->address);
    return gyre_hash(hash, &path->remote, sizeof path->remote);
}

static bool failed_lately(const gyre_path_t *path)
{
    uint64_t wanted = identity(path);
    for (int i = 0; i < REMEMBERED_FAILURES; i++)
        if (failures[i].path == wanted && gyre_clock_ns() < failures[i].until)
            return true;
    return false;
}

static void remember_failure(const gyre_path_t *path)
{
    static unsigned next;
    if (failed_lately(path))
        return;
    failures[next].path = identity(path);
    failures[next].until = gyre_clock_ns() + REMEMBER_SECONDS * GYRE_NS_PER_SECOND;
    next = (next + 1) % REMEMBERED_FAILURES;
}

bool gyre_bundle_init(gyre_bundle_t *bundle, const gyre_verbs_rails_t *rails, gyre_oob_t *oob, int peer,
                      const gyre_verbs_addresses_t *theirs)
{
    gyre_verbs_pairing_t pairs[GYRE_VERBS_RAILS];
    *bundle = (gyre_bundle_t){.rails = rails, .oob = oob, .peer = peer};
    bundle->count = gyre_verbs_rails_pair(&rails->local, theirs, oob->rank < peer, pairs);
    bundle->width = (int)gyre_min(rails->local.width, theirs->width);
    for (int i = 0; i < bundle->count; i++) {
        gyre_path_t *path = &bundle->paths[i];
        path->rail = &rails->rails[pairs[i].ours];
        path->remote = theirs->addresses[pairs[i].theirs];
        if (failed_lately(path))
            bundle->view.dead |= 1U << i;
    }
    return bundle->count > 0;
}

void gyre_bundle_close(gyre_bundle_t *bundle)
{
    for (int i = 0; i < bundle->count; i++) {
        gyre_path_close(&bundle->paths[i]);
        bundle->view.dead |= 1U << i;
    }
}

/* Both ends learn of a failure. One of them warns, and only the first time. */
static void give_up(gyre_bundle_t *bundle, int index, const char *fault)
{
    gyre_oob_t *oob = bundle->oob;
    gyre_path_t *path = &bundle->paths[index];
    gyre_path_close(path);
    bundle->view.dead |= 1U << index;
    bool warn = !warned && oob->process(oob, oob->rank) < oob->process(oob, bundle->peer);
    warned |= warn;
    gyre_log(warn ? GYRE_LOG_WARNING : GYRE_LOG_PATHS,
             "the rail from %s:%d to rank %d on %s failed (%s). No data is lost: it goes by another rail, or by pml if "
             "none is left. Check the link at both ends; coll_gyre_verbose=1 shows later failures.",
             path->rail->device->name, path->rail->address.port, bundle->peer, oob->host(oob, bundle->peer), fault);
}

void gyre_bundle_check(gyre_bundle_t *bundle, int path, const char *fault)
{
    if (!fault)
        return;
    remember_failure(&bundle->paths[path]);
    give_up(bundle, path, fault);
}

static bool is_alive_once_open(gyre_bundle_t *bundle, int index)
{
    gyre_path_t *path = &bundle->paths[index];
    if (!gyre_path_is_in(bundle->view.dead, index) && !path->queue_pair) {
        gyre_bundle_check(bundle, index, gyre_path_open(path));
        bundle->view.ends[index] = path->end;
    }
    return !gyre_path_is_in(bundle->view.dead, index);
}

/* The first `width` living paths are in use. Messages that are too small for all of them take turns. */
gyre_path_set_t gyre_bundle_pick(gyre_bundle_t *bundle, size_t bytes)
{
    int in_use[GYRE_VERBS_RAILS];
    unsigned count = 0;
    for (int i = 0; i < bundle->count && (int)count < bundle->width; i++)
        if (is_alive_once_open(bundle, i))
            in_use[count++] = i;
    gyre_path_set_t picked = 0;
    size_t stripes = gyre_max(bytes / STRIPE_BYTES, 1);
    for (unsigned i = 0; i < count && i < stripes; i++)
        picked |= 1U << in_use[bundle->turn++ % count];
    return picked;
}

gyre_path_set_t gyre_bundle_ready(const gyre_bundle_t *bundle)
{
    return bundle->view.connected & bundle->connected_there & ~bundle->view.dead;
}

static void connect_path(gyre_bundle_t *bundle, int index, gyre_path_end_t remote)
{
    const gyre_verbs_rail_t *rail = bundle->paths[index].rail;
    const char *fault = gyre_path_connect(&bundle->paths[index], bundle->rails, remote);
    gyre_bundle_check(bundle, index, fault);
    if (fault)
        return;
    bundle->view.connected |= 1U << index;
    gyre_log(GYRE_LOG_SETUP, "verbs: connected %s:%d to rank %d", rail->device->name, rail->address.port, bundle->peer);
}

void gyre_bundle_learn(gyre_bundle_t *bundle, const gyre_bundle_view_t *theirs)
{
    bundle->connected_there = theirs->connected;
    for (int i = 0; i < bundle->count; i++) {
        if (gyre_path_is_in(theirs->dead & ~bundle->view.dead, i))
            give_up(bundle, i, "the other end reports it");
        if (theirs->ends[i].queue_pair && !gyre_path_is_in(bundle->view.connected, i) && is_alive_once_open(bundle, i))
            connect_path(bundle, i, theirs->ends[i]);
    }
}

void gyre_bundle_poll(gyre_bundle_t *bundle)
{
    for (int i = 0; i < bundle->count; i++)
        if (gyre_path_is_in(bundle->view.connected & ~bundle->view.dead, i))
            gyre_bundle_check(bundle, i, gyre_path_poll(&bundle->paths[i]));
}
