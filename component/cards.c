/* Each process's card, carried by PMIx: which gyre it runs, and with which settings.
 *
 * Ranks that differ would wait for each other's votes for ever. In a small communicator everyone reads every card, so
 * all agree not to vote. In a large one a rank reads only its partners' cards, and a difference ends the job.
 */
#include "component/module.h"

#include "base/log.h"
#include "base/numbers.h"
#include "component/parameters.h"

#include <pthread.h>

enum { SMALL_COMMUNICATOR = 64, REMEMBERED = 256 };
enum { NOT_MET, ALIKE, UNLIKE };

typedef struct {
    char version[16];
    uint16_t settings[GYRE_SHARED_PARAMETERS];
} card_t;

static card_t own;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t known_alike[REMEMBERED]; /* a lookup takes tens of microseconds */
static bool warned;

void gyre_cards_publish(void)
{
    const mca_base_component_t *about = &mca_coll_gyre_component.collm_version;
    snprintf(own.version, sizeof own.version, "%d.%d.%d", about->mca_component_major_version,
             about->mca_component_minor_version, about->mca_component_release_version);
    gyre_parameters_fingerprint(own.settings);
    if (gyre_ompi_publish(about, &own, sizeof own) != OPAL_SUCCESS)
        gyre_warn("cannot publish this process's card through PMIx");
}

/* Returns false, with the difference in words. */
static bool is_alike(gyre_module_t *module, int rank, char *difference, size_t bytes)
{
    uint64_t process = module->group.courier.process(&module->group.courier, rank);
    uint64_t *known = &known_alike[process % REMEMBERED];
    if (rank == module->group.courier.rank || *known == process + 1)
        return true;
    card_t *card = NULL;
    size_t card_bytes = 0;
    int result =
        gyre_ompi_look_up(&mca_coll_gyre_component.collm_version,
                          ompi_group_get_proc_name(module->comm->c_local_group, rank), (void **)&card, &card_bytes);
    *difference = 0;
    if (result != OPAL_SUCCESS || !card)
        snprintf(difference, bytes, "runs without gyre");
    else if (card_bytes != sizeof own || memcmp(card->version, own.version, sizeof own.version) != 0)
        snprintf(difference, bytes, "runs another version of gyre (%.*s, not %s)",
                 (int)gyre_min(card_bytes, sizeof own.version), card->version, own.version);
    for (int i = 0; card && !*difference && i < GYRE_SHARED_PARAMETERS; i++)
        if (card->settings[i] != own.settings[i])
            snprintf(difference, bytes, "has other settings: coll_gyre_%s differs", gyre_parameters_shared_name(i));
    free(card);
    if (!*difference)
        *known = process + 1;
    return !*difference;
}

static void complain(gyre_module_t *module, int rank, const char *difference, const char *consequence)
{
    gyre_group_t *group = &module->group;
    gyre_warn("rank %d on %s of %s %s, so %s. Start every rank with the same gyre and the same parameters", rank,
              group->courier.host(&group->courier, rank), group->name(group), difference, consequence);
}

static bool all_are_alike(gyre_module_t *module)
{
    char difference[128];
    bool lowest = true; /* of the ranks that are like this one: it speaks for them */
    for (int rank = 0; rank < module->group.courier.size; rank++) {
        if (is_alike(module, rank, difference, sizeof difference)) {
            lowest &= rank >= module->group.courier.rank;
            continue;
        }
        for (int lower = rank + 1; lowest && lower < module->group.courier.rank; lower++)
            lowest = !is_alike(module, lower, (char[sizeof difference]){0}, sizeof difference);
        if (lowest && !warned)
            complain(module, rank, difference, "its collectives on device memory go through the host");
        warned = true;
        return false;
    }
    return true;
}

static void check_partners(gyre_module_t *module)
{
    char difference[128];
    const gyre_courier_t *courier = &module->group.courier;
    for (int distance = 1; distance < courier->size; distance *= 2) {
        int rank = (courier->rank + distance) % courier->size;
        if (!is_alike(module, rank, difference, sizeof difference)) {
            complain(module, rank, difference, "the job cannot go on");
            ompi_mpi_abort(module->comm, MPI_ERR_OTHER);
        }
    }
}

/* The tags come from the counter that nonblocking collectives draw on, so they are taken once, before the first of
 * those, and only if every rank takes them. */
static int meet(gyre_module_t *module)
{
    if (OMPI_COMM_IS_INTER(module->comm))
        return UNLIKE;
    if (module->group.courier.size > SMALL_COMMUNICATOR)
        check_partners(module);
    else if (!all_are_alike(module))
        return UNLIKE;
    module->first_tag = ompi_coll_base_nbc_reserve_tags(module->comm, GYRE_RESERVED_TAGS);
    return ALIKE;
}

bool gyre_cards_match(gyre_group_t *group)
{
    gyre_module_t *module = GYRE_MODULE_OF(group, group);
    if (module->acquaintance == NOT_MET) {
        pthread_mutex_lock(&lock);
        if (module->acquaintance == NOT_MET)
            module->acquaintance = meet(module);
        pthread_mutex_unlock(&lock);
    }
    return module->acquaintance == ALIKE;
}
