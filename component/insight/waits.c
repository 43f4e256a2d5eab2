/* Keep the accounts of waiting, and find the straggler in them. */
#include "component/insight/waits.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/numbers.h"

enum { OWN_ACCOUNTS = 256 };

typedef struct gyre_own_account {
    uint64_t key;
    _Atomic uint64_t ns;
} own_account_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static own_account_t own[OWN_ACCOUNTS + 1]; /* the last takes what finds no room, and is never read */
static size_t own_count;

static own_account_t *find_account(gyre_oob_t *oob)
{
    uint64_t key = 0;
    for (int rank = 0; rank < oob->size; rank++) {
        uint64_t process = oob->process(oob, rank), hash = gyre_hash(GYRE_HASH_SEED, &process, sizeof process);
        key += gyre_hash(hash, &hash, sizeof hash); /* sums of single hashes of neighbouring numbers collide */
    }
    GYRE_LOCK(&lock);
    size_t index = 0;
    while (index < own_count && own[index].key != key)
        index++;
    if (index == own_count && own_count < OWN_ACCOUNTS)
        own[own_count++].key = key;
    return &own[index];
}

/* Without a vote, a blocking call that makes all ranks meet shows the same thing: they all leave it together. */
static uint64_t wait_in(const gyre_event_t *event)
{
    const gyre_call_t *call = event->call;
    if (call->waited_ns)
        return call->waited_ns;
    return call->sig.form == GYRE_BLOCKING && gyre_traits[call->sig.collective].meets ? event->ended - event->began : 0;
}

void gyre_waits_count(const gyre_event_t *event)
{
    gyre_mpi_comm_t *mpi = event->mpi;
    uint64_t ns = wait_in(event);
    if (ns == 0 || mpi->oob.size == 1 || OMPI_COMM_IS_INTER(mpi->comm))
        return;
    own_account_t *account = atomic_load_explicit(&mpi->account, memory_order_relaxed);
    if (!account)
        mpi->account = account = find_account(&mpi->oob);
    atomic_fetch_add_explicit(&account->ns, ns, memory_order_relaxed);
}

void gyre_waits_copy(gyre_waits_t *copy, int world_rank)
{
    GYRE_LOCK(&lock);
    copy->count = own_count;
    for (size_t i = 0; i < own_count; i++)
        copy->accounts[i] = (gyre_account_t){own[i].key, (double)own[i].ns, own[i].ns, world_rank, 1};
}

static int by_key(const void *a, const void *b)
{
    const gyre_account_t *first = a, *second = b;
    return (first->key > second->key) - (first->key < second->key);
}

static int by_falling_total(const void *a, const void *b)
{
    const gyre_account_t *first = a, *second = b;
    return (first->total_ns < second->total_ns) - (first->total_ns > second->total_ns);
}

static void combine(gyre_account_t *account, const gyre_account_t *other)
{
    account->total_ns += other->total_ns;
    account->counted += other->counted;
    if (other->least_ns < account->least_ns) {
        account->least_ns = other->least_ns;
        account->last = other->last;
    }
}

void gyre_waits_merge(gyre_waits_t *waits, const gyre_waits_t *other)
{
    static gyre_account_t both[2 * GYRE_JOB_ACCOUNTS];
    size_t listed = waits->count + other->count, count = 0;
    memcpy(both, waits->accounts, waits->count * sizeof *both);
    memcpy(both + waits->count, other->accounts, other->count * sizeof *both);
    qsort(both, listed, sizeof *both, by_key);
    for (size_t i = 0; i < listed; i++) {
        if (count > 0 && both[count - 1].key == both[i].key)
            combine(&both[count - 1], &both[i]);
        else
            both[count++] = both[i];
    }
    qsort(both, count, sizeof *both, by_falling_total);
    waits->count = gyre_min(count, GYRE_JOB_ACCOUNTS);
    memcpy(waits->accounts, both, waits->count * sizeof *both);
}

static double seconds_late(const gyre_account_t *account)
{
    double least = (double)account->least_ns;
    return account->counted < 2 ? 0
                                : ((account->total_ns - least) / (account->counted - 1) - least) / GYRE_NS_PER_SECOND;
}

gyre_straggler_t gyre_waits_straggler(const gyre_waits_t *waits)
{
    const gyre_account_t *first = waits->accounts, *end = first + waits->count;
    gyre_straggler_t worst = {0};
    for (const gyre_account_t *account = first; account < end; account++) {
        double seconds = 0;
        for (const gyre_account_t *other = first; other < end; other++)
            seconds += other->last == account->last ? seconds_late(other) : 0;
        if (seconds > worst.seconds)
            worst = (gyre_straggler_t){account->last, seconds};
    }
    return worst;
}
