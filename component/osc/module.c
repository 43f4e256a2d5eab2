/* Make and free windows, and advance them from Open MPI's progress. */
#include "component/osc/module.h"

#include "base/lock.h"
#include "base/progress.h"
#include "component/osc/operation.h"
#include "component/osc/server.h"
#include "component/osc/sync.h"
#include "p2p/launcher.h"

static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, gyre_win) windows;
static atomic_bool registered;

static int progress(void)
{
    int count = 0;
    if (gyre_worker_is_held() || pthread_mutex_trylock(&list_lock) != 0)
        return 0;
    for (gyre_win_t *window = LIST_FIRST(&windows); window; window = LIST_NEXT(window, link))
        if (pthread_mutex_trylock(&window->lock) == 0) {
            count += gyre_server_advance(window) + gyre_operations_advance(window);
            pthread_mutex_unlock(&window->lock);
        }
    pthread_mutex_unlock(&list_lock);
    return count;
}

void gyre_wins_stop(void)
{
    if (atomic_exchange(&registered, false))
        opal_progress_unregister(progress);
}

/* An order names its address, so a target need not know what is attached. */
static int detach(ompi_win_t *win, const void *base)
{
    (void)base;
    return win->w_flavor == MPI_WIN_FLAVOR_DYNAMIC ? MPI_SUCCESS : MPI_ERR_RMA_FLAVOR;
}

static int attach(ompi_win_t *win, void *base, size_t bytes)
{
    (void)bytes;
    return detach(win, base);
}

/* After the last fence every order to this rank has been served, but replies may be on their way. */
static int free_window(ompi_win_t *win)
{
    gyre_win_t *window = gyre_win_of(win);
    gyre_sync_fence(window, "MPI_Win_free");
    gyre_operations_await(window, GYRE_ALL_TARGETS, false, "MPI_Win_free");
    pthread_mutex_lock(&list_lock);
    LIST_REMOVE(window, link);
    pthread_mutex_unlock(&list_lock);
    for (gyre_wait_t wait = {0}; !STAILQ_EMPTY(&window->replies); gyre_server_advance(window))
        gyre_progress_wait(&wait);
    ompi_request_cancel(window->receive);
    gyre_ompi_wait(&window->receive, MPI_STATUS_IGNORE);
    gyre_target_withdraw(&window->ranks[window->rank].target);
    ompi_comm_free(&window->comm);
    free(window->access.ranks);
    free(window->exposure.ranks);
    free(window);
    win->w_osc_module = NULL;
    return MPI_SUCCESS;
}

bool gyre_win_is_own(const ompi_win_t *win)
{
    return win->w_osc_module->osc_free == free_window;
}

static void exchange_cards(gyre_win_t *window)
{
    ompi_communicator_t *comm = window->comm;
    gyre_target_card_t *cards = calloc(window->size, sizeof *cards);
    gyre_win_require(window, !cards || comm->c_coll->coll_allgather(
                                           &window->ranks[window->rank].target.card, sizeof *cards, MPI_BYTE, cards,
                                           sizeof *cards, MPI_BYTE, comm, comm->c_coll->coll_allgather_module));
    gyre_device_t *device = window->ranks[window->rank].target.device;
    for (int rank = 0; rank < window->size; rank++) {
        gyre_target_t *target = &window->ranks[rank].target;
        if (rank != window->rank)
            gyre_target_meet(target, &cards[rank]);
        if (device && target->peer) /* a rank that is only a target has no other occasion */
            gyre_launcher_meet(device, target->peer, &target->card.gpu);
    }
    free(cards);
}

int gyre_win_create(ompi_win_t *win, ompi_communicator_t *comm, const gyre_rma_side_t *memory, uint64_t base,
                    size_t bytes, int unit)
{
    int size = ompi_comm_size(comm);
    gyre_win_t *window = calloc(1, sizeof *window + size * sizeof *window->ranks);
    if (!window)
        return MPI_ERR_NO_MEM;
    *window = (gyre_win_t){.super = {.osc_win_attach = attach, .osc_win_detach = detach, .osc_free = free_window},
                           .win = win,
                           .rank = ompi_comm_rank(comm),
                           .size = size,
                           .lock = PTHREAD_MUTEX_INITIALIZER};
    if (ompi_comm_dup(comm, &window->comm) != OMPI_SUCCESS) {
        free(window);
        return MPI_ERR_WIN;
    }
    char name[MPI_MAX_OBJECT_NAME];
    snprintf(name, sizeof name, "window on %.48s", comm->c_name);
    ompi_comm_set_name(window->comm, name);
    TAILQ_INIT(&window->operations);
    STAILQ_INIT(&window->due);
    STAILQ_INIT(&window->replies);
    gyre_sync_install(&window->super);

    gyre_target_t *own = &window->ranks[window->rank].target;
    own->card = (gyre_target_card_t){.base = base, .bytes = bytes, .unit = unit};
    window->error = gyre_await_memcpy(memory->device);
    gyre_win_require(window, !gyre_target_offer(own, &memory->call.buffer[memory->slot], memory->device,
                                                GYRE_COUNTER_SIGNALS + (size_t)size * GYRE_SIGNALS));
    exchange_cards(window);
    gyre_win_receive(window, &window->inbox, sizeof window->inbox, MPI_ANY_SOURCE, GYRE_TAG_ORDER, &window->receive);
    win->w_osc_module = &window->super;
    if (!atomic_exchange(&registered, true))
        opal_progress_register(progress);
    GYRE_LOCK(&list_lock);
    LIST_INSERT_HEAD(&windows, window, link);
    return MPI_SUCCESS;
}
