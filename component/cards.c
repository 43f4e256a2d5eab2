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

enum { SMALL_COMMUNICATOR = 64, REMEMBERED = 256, DIFFERENCE_BYTES = 88 };
enum { NOT_MET, ALIKE, UNLIKE };

typedef struct {
    char version[16];
    uint16_t settings[GYRE_SHARED_PARAMETERS];
} card_t;

static card_t own;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool warned;

/* Open MPI puts a component's version in the name of what it publishes, and other versions must find this too. */
static const mca_base_component_t key = {.mca_type_name = "coll", .mca_component_name = "gyre"};

/* A lookup takes tens of microseconds, and seconds if there is no card. */
static struct {
    uint64_t process; /* plus 1 */
    char difference[DIFFERENCE_BYTES];
} known[REMEMBERED];

void gyre_cards_publish(void)
{
    const mca_base_component_t *about = &mca_coll_gyre_component.collm_version;
    snprintf(own.version, sizeof own.version, "%d.%d.%d", about->mca_component_major_version,
             about->mca_component_minor_version, about->mca_component_release_version);
    gyre_parameters_fingerprint(own.settings);
    if (gyre_ompi_publish(&key, &own, sizeof own) != OPAL_SUCCESS)
        gyre_warn("cannot publish this process's card through PMIx");
}

static void compare(gyre_module_t *module, int rank, char difference[DIFFERENCE_BYTES])
{
    card_t *card = NULL;
    size_t card_bytes = 0;
    int result = gyre_ompi_look_up(&key, ompi_group_get_proc_name(module->comm->c_local_group, rank), (void **)&card,
                                   &card_bytes);
    *difference = 0;
    if (result != OPAL_SUCCESS || !card)
        snprintf(difference, DIFFERENCE_BYTES, "runs without gyre");
    else if (card_bytes != sizeof own || memcmp(card->version, own.version, sizeof own.version) != 0)
        snprintf(difference, DIFFERENCE_BYTES, "runs another version of gyre (%.*s, not %s)",
                 (int)gyre_min(card_bytes, sizeof own.version), card->version, own.version);
    for (int i = 0; card && !*difference && i < GYRE_SHARED_PARAMETERS; i++)
        if (card->settings[i] != own.settings[i])
            snprintf(difference, DIFFERENCE_BYTES, "has other settings: coll_gyre_%s differs",
                     gyre_parameters_shared_name(i));
    free(card);
}

/* In words that last until the next question; NULL if the rank is like this one. */
static const char *difference_of(gyre_module_t *module, int rank)
{
    if (rank == module->group.courier.rank)
        return NULL;
    uint64_t process = module->group.courier.process(&module->group.courier, rank);
    size_t at = process % REMEMBERED;
    if (known[at].process != process + 1)
        compare(module, rank, known[at].difference);
    known[at].process = process + 1;
    return *known[at].difference ? known[at].difference : NULL;
}

static void complain(gyre_module_t *module, int rank, const char *consequence)
{
    gyre_group_t *group = &module->group;
    gyre_warn("rank %d on %s of %s %s, so %s. Start every rank with the same gyre and the same parameters", rank,
              group->courier.host(&group->courier, rank), group->name(group), difference_of(module, rank), consequence);
}

static bool all_are_alike(gyre_module_t *module)
{
    bool lowest = true; /* of the ranks that are like this one: it speaks for them */
    for (int rank = 0; rank < module->group.courier.size; rank++) {
        if (!difference_of(module, rank)) {
            lowest &= rank >= module->group.courier.rank;
            continue;
        }
        for (int lower = rank + 1; lowest && lower < module->group.courier.rank; lower++)
            lowest = difference_of(module, lower) != NULL;
        if (lowest && !warned)
            complain(module, rank, "its collectives on device memory go through the host");
        warned = true;
        return false;
    }
    return true;
}

static void check_partners(gyre_module_t *module)
{
    const gyre_courier_t *courier = &module->group.courier;
    for (int distance = 1; distance < courier->size; distance *= 2) {
        int rank = (courier->rank + distance) % courier->size;
        if (difference_of(module, rank)) {
            complain(module, rank, "the job cannot go on");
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
