/* The lists of messages, and when to launch. */
#include "component/pml/engine.h"

#include "base/lock.h"
#include "base/progress.h"
#include "p2p/launcher.h"

enum {
    MESSAGES_PER_POLL = 128, /* they take turns, so that a poll costs the same however many there are */
    LOOKS_PER_POLL = 8,
    /* A launch waits this long for the rest of a Waitall's messages. They may depend on the first, so a wait in vain
     * shortens the next. */
    LONGEST_HOLD_NS = 1000000,
    SHORTEST_HOLD_NS = 8000,
};

TAILQ_HEAD(message_list, gyre_message);

_Thread_local bool gyre_engine_is_proxy;

/* Guards `added` and `unconfirmed`. Nothing is called under it. */
static pthread_mutex_t inbox_lock = PTHREAD_MUTEX_INITIALIZER;
static struct message_list added = TAILQ_HEAD_INITIALIZER(added), unconfirmed = TAILQ_HEAD_INITIALIZER(unconfirmed);
static atomic_bool any_added, any_unconfirmed;

/* Guards the rest. It is only ever tried, since the PML may run Open MPI's progress under it. */
static pthread_mutex_t advancing = PTHREAD_MUTEX_INITIALIZER;
static struct message_list active = TAILQ_HEAD_INITIALIZER(active);
static atomic_int active_count, awaited;
static gyre_copy_list_t due = STAILQ_HEAD_INITIALIZER(due);
static bool released; /* those are held back no longer, but have yet to be launched */
static uint64_t held_since, hold_ns = LONGEST_HOLD_NS;

void gyre_engine_add(gyre_message_t *message)
{
    GYRE_LOCK(&inbox_lock);
    TAILQ_INSERT_TAIL(&added, message, link);
    atomic_store_explicit(&any_added, true, memory_order_relaxed);
}

static void confirm(gyre_message_t *message)
{
    TAILQ_REMOVE(&unconfirmed, message, link);
    message->unconfirmed = false;
    any_unconfirmed = !TAILQ_EMPTY(&unconfirmed);
}

/* pml/ucx would take what is left in a request for a persistent one of its own, when it next uses the request. */
static void arrive(gyre_message_t *message)
{
    message->inner->req_complete_cb_data = NULL;
    if (!opal_using_threads() && message->match == GYRE_MESSAGE_POSTED)
        atomic_store_explicit(&message->match, GYRE_MESSAGE_MATCHED, memory_order_relaxed);
    else if (atomic_exchange(&message->match, GYRE_MESSAGE_MATCHED) == GYRE_MESSAGE_AWAITED)
        awaited--;
    message->arrived(message);
}

/* Open MPI reads the callback with no barrier, so only the lock orders that before the read of its data. */
static gyre_message_t *confirm_owner(const ompi_request_t *inner)
{
    GYRE_LOCK(&inbox_lock);
    gyre_message_t *message = inner->req_complete_cb_data;
    if (message->unconfirmed)
        confirm(message);
    return message;
}

/* The 1 tells Open MPI to leave the request alone, since another thread may free it from here on. */
static int on_completion(ompi_request_t *inner)
{
    arrive(opal_using_threads() ? confirm_owner(inner) : inner->req_complete_cb_data);
    return 1;
}

/* Another thread may be completing the request, and have missed the callback. Then, and only then, it marks the
 * request complete, which progress looks out for. */
void gyre_engine_await(gyre_message_t *message, void (*arrived)(gyre_message_t *message))
{
    ompi_request_t *inner = message->inner;
    message->arrived = arrived;
    if (REQUEST_COMPLETE(inner)) {
        atomic_thread_fence(memory_order_acquire);
        arrived(message);
        return;
    }
    atomic_store_explicit(&message->match, GYRE_MESSAGE_POSTED, memory_order_relaxed);
    inner->req_complete_cb_data = message;
    if (!opal_using_threads()) {
        inner->req_complete_cb = on_completion;
        return;
    }
    GYRE_LOCK(&inbox_lock);
    TAILQ_INSERT_HEAD(&unconfirmed, message, link);
    any_unconfirmed = message->unconfirmed = true;
    __atomic_store_n(&inner->req_complete_cb, on_completion, __ATOMIC_RELEASE);
}

static void look_for_missed(void)
{
    gyre_message_t *missed = NULL, *message = NULL;
    if (pthread_mutex_trylock(&inbox_lock) != 0)
        return;
    for (int looks = 0; !missed && looks < LOOKS_PER_POLL && (message = TAILQ_FIRST(&unconfirmed)); looks++) {
        if (REQUEST_COMPLETE(message->inner)) {
            confirm(missed = message);
        } else {
            TAILQ_REMOVE(&unconfirmed, message, link);
            TAILQ_INSERT_TAIL(&unconfirmed, message, link);
        }
    }
    pthread_mutex_unlock(&inbox_lock);
    if (missed) {
        atomic_thread_fence(memory_order_acquire);
        missed->inner->req_complete_cb = NULL;
        arrive(missed);
    }
}

void gyre_engine_hold_for(gyre_message_t *message)
{
    gyre_match_t posted = GYRE_MESSAGE_POSTED;
    if (atomic_compare_exchange_strong(&message->match, &posted, GYRE_MESSAGE_AWAITED))
        awaited++;
}

static bool holds_back(void)
{
    const gyre_copy_t *copy = NULL;
    if (awaited <= 0 && !any_added) {
        hold_ns = held_since ? gyre_min(2 * hold_ns, LONGEST_HOLD_NS) : hold_ns;
        return false;
    }
    STAILQ_FOREACH (copy, &due, link)
        if (!copy->may_wait)
            return false;
    uint64_t now = gyre_clock_ns();
    held_since = held_since ? held_since : now;
    if (now - held_since < hold_ns)
        return true;
    hold_ns = gyre_max(hold_ns / 2, SHORTEST_HOLD_NS);
    return false;
}

/* New messages come first. */
static void take_added(void)
{
    struct message_list older = TAILQ_HEAD_INITIALIZER(older);
    gyre_message_t *message = NULL;
    TAILQ_CONCAT(&older, &active, link);
    pthread_mutex_lock(&inbox_lock);
    TAILQ_CONCAT(&active, &added, link);
    atomic_store_explicit(&any_added, false, memory_order_relaxed);
    pthread_mutex_unlock(&inbox_lock);
    int count = 0;
    TAILQ_FOREACH (message, &active, link)
        count++;
    active_count += count;
    TAILQ_CONCAT(&active, &older, link);
}

static void take_turns(struct message_list *over)
{
    for (int turns = (int)gyre_min((size_t)active_count, MESSAGES_PER_POLL); turns > 0; turns--) {
        gyre_message_t *message = TAILQ_FIRST(&active);
        TAILQ_REMOVE(&active, message, link);
        if (message->advance(message, &due)) {
            TAILQ_INSERT_TAIL(over, message, link);
            active_count--;
        } else {
            TAILQ_INSERT_TAIL(&active, message, link);
        }
    }
}

static int progress(void)
{
    if (atomic_load_explicit(&any_unconfirmed, memory_order_relaxed))
        look_for_missed();
    if (!atomic_load_explicit(&any_added, memory_order_relaxed) &&
        !atomic_load_explicit(&active_count, memory_order_relaxed) && !gyre_launcher_serves())
        return 0;
    if (gyre_worker_is_held() || pthread_mutex_trylock(&advancing) != 0)
        return 0;
    struct message_list over = TAILQ_HEAD_INITIALIZER(over);
    if (any_added)
        take_added();
    take_turns(&over);
    if (STAILQ_EMPTY(&due) ? gyre_launcher_serves() : released || (released = !holds_back())) {
        held_since = 0;
        gyre_launcher_launch(&due);
        released = !STAILQ_EMPTY(&due);
    }
    pthread_mutex_unlock(&advancing);
    int count = 0;
    for (gyre_message_t *message = TAILQ_FIRST(&over), *next; message; message = next, count++) {
        next = TAILQ_NEXT(message, link);
        gyre_message_complete(message);
    }
    return count;
}

void gyre_engine_start(void)
{
    opal_progress_register(progress);
}

void gyre_engine_stop(void)
{
    opal_progress_unregister(progress);
    TAILQ_INIT(&added);
    TAILQ_INIT(&unconfirmed);
    TAILQ_INIT(&active);
    STAILQ_INIT(&due);
    any_added = any_unconfirmed = released = false;
    active_count = awaited = 0;
}
