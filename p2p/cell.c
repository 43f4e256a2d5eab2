/* The pool of cells. The one that came back last serves first, while it is still in the cache. */
#include "p2p/cell.h"

#include "base/lock.h"
#include "btl/shm.h"

enum { BLOCK_CELLS = 63, LOOKS = 4 };

typedef struct {
    gyre_shm_head_t head;
    gyre_cell_t cells[BLOCK_CELLS];
} block_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static STAILQ_HEAD(, gyre_cell) pool = STAILQ_HEAD_INITIALIZER(pool);
static uint32_t made;

static bool extend(void)
{
    size_t offset = made + BLOCK_CELLS <= GYRE_CELLS && gyre_peer_self() ? gyre_shm_allocate(sizeof(block_t)) : 0;
    for (size_t i = 0; offset && i < BLOCK_CELLS; i++) {
        size_t at = offset + offsetof(block_t, cells) + i * sizeof(gyre_cell_t);
        gyre_cell_t *cell = gyre_peer_at(gyre_peer_self(), at);
        cell->index = made++;
        cell->offset = (uint32_t)at;
        cell->done = true;
        STAILQ_INSERT_HEAD(&pool, cell, link);
    }
    return offset != 0;
}

/* Those that receivers still hold go to the back. A few looks, and then the pool rather grows. */
static gyre_cell_t *find_done(void)
{
    gyre_cell_t *cell = NULL;
    for (int looks = 0; looks < LOOKS && (cell = STAILQ_FIRST(&pool)); looks++) {
        STAILQ_REMOVE_HEAD(&pool, link);
        if (cell->done)
            return cell;
        STAILQ_INSERT_TAIL(&pool, cell, link);
    }
    return NULL;
}

gyre_cell_t *gyre_cell_take(void)
{
    GYRE_LOCK(&lock);
    gyre_cell_t *cell = find_done();
    if (!cell && extend())
        cell = find_done();
    if (cell && cell->noted_at)
        atomic_compare_exchange_strong(cell->noted_at, &(gyre_cell_t *){cell}, NULL);
    if (cell)
        *cell = (gyre_cell_t){.index = cell->index, .offset = cell->offset};
    return cell;
}

void gyre_cell_give_back(gyre_cell_t *cell)
{
    GYRE_LOCK(&lock);
    if (cell->done)
        STAILQ_INSERT_HEAD(&pool, cell, link);
    else
        STAILQ_INSERT_TAIL(&pool, cell, link);
}

void gyre_cells_finalize(void)
{
    STAILQ_INIT(&pool);
    made = 0;
}
