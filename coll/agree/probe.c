/* The probe's notes, which travel through the OOB's mailbox. */
#include "coll/agree/probe.h"

#include <stdlib.h>

typedef struct {
    gyre_probe_subject_t subject;
    uint64_t team;
    int32_t rank;
    uint32_t is_answer;
} note_t;

typedef struct posted {
    LIST_ENTRY(posted) link;
    gyre_oob_request_t *request;
    note_t note;
} posted_t;

typedef struct gyre_probe {
    LIST_ENTRY(gyre_probe) link;
    bool open; /* it is in the list, and may have messages in flight */
    gyre_team_t *team;
    LIST_HEAD(, gyre_listener) listeners;
    gyre_listener_t *asking;
    gyre_oob_request_t *listening;
    note_t incoming;
    LIST_HEAD(, posted) outgoing;
    note_t asked; /* the last question from another rank */
} probe_t;

static LIST_HEAD(, gyre_probe) open_probes;
static atomic_bool ever_opened;

static void post(probe_t *probe, int peer, note_t note)
{
    gyre_oob_t *oob = probe->team->oob;
    posted_t *posted = calloc(1, sizeof *posted);
    if (!posted)
        return;
    posted->note = (note_t){note.subject, oob->id, oob->rank, note.is_answer};
    LIST_INSERT_HEAD(&probe->outgoing, posted, link);
    oob->send(oob, peer, GYRE_OOB_MAILBOX, &posted->note, sizeof note, &posted->request);
}

static bool has_entered(const probe_t *probe, gyre_probe_subject_t subject)
{
    const gyre_listener_t *listener = NULL;
    LIST_FOREACH (listener, &probe->listeners, link)
        if (listener->subject.queue == subject.queue && listener->subject.number >= subject.number)
            return true;
    return subject.queue == 0 && probe->team->entered >= subject.number;
}

static bool same_call(gyre_probe_subject_t a, gyre_probe_subject_t b)
{
    return a.queue == b.queue && a.number == b.number;
}

/* Any team's listener may get any team's note. */
static void hear(note_t note)
{
    probe_t *probe = LIST_FIRST(&open_probes);
    while (probe && probe->team->oob->id != note.team)
        probe = LIST_NEXT(probe, link);
    if (!probe || note.rank < 0 || note.rank >= probe->team->oob->size)
        return;
    if (probe->asking && same_call(note.subject, probe->asking->subject))
        probe->asking->present[note.rank] = true;
    if (note.is_answer || !has_entered(probe, note.subject))
        return;
    if (!same_call(note.subject, probe->asked.subject) || note.rank < probe->asked.rank)
        probe->asked = note;
    note.is_answer = true;
    post(probe, note.rank, note);
}

static bool join(gyre_listener_t *listener, gyre_team_t *team, gyre_probe_subject_t subject)
{
    if (!team->probe && !(team->probe = calloc(1, sizeof *team->probe)))
        return false;
    probe_t *probe = team->probe;
    if (!probe->open)
        LIST_INSERT_HEAD(&open_probes, probe, link);
    ever_opened = probe->open = true;
    probe->team = team;
    *listener = (gyre_listener_t){.probe = probe, .subject = subject};
    LIST_INSERT_HEAD(&probe->listeners, listener, link);
    return true;
}

bool gyre_probe_listen(gyre_listener_t *listener, gyre_team_t *team, gyre_probe_subject_t subject)
{
    if (!listener->probe && !join(listener, team, subject))
        return false;
    probe_t *probe = team->probe;
    gyre_oob_t *oob = team->oob;
    while (probe->listening || oob->receive(oob, GYRE_OOB_ANY, GYRE_OOB_MAILBOX, &probe->incoming,
                                            sizeof probe->incoming, &probe->listening) == GYRE_OK) {
        if (oob->test(&probe->listening) != GYRE_OK)
            break;
        hear(probe->incoming);
    }
    for (posted_t *posted = LIST_FIRST(&probe->outgoing), *next; posted; posted = next) {
        next = LIST_NEXT(posted, link);
        if (oob->test(&posted->request) != GYRE_PENDING) {
            LIST_REMOVE(posted, link);
            free(posted);
        }
    }
    return true;
}

int gyre_probe_asker(const gyre_listener_t *listener)
{
    return same_call(listener->probe->asked.subject, listener->subject) ? listener->probe->asked.rank : -1;
}

void gyre_probe_ask(gyre_listener_t *listener)
{
    probe_t *probe = listener->probe;
    const gyre_oob_t *oob = probe->team->oob;
    if (probe->asking || !(listener->present = calloc((size_t)oob->size, sizeof *listener->present)))
        return;
    probe->asking = listener;
    listener->present[oob->rank] = true;
    for (int rank = 0; rank < oob->size; rank++)
        if (rank != oob->rank)
            post(probe, rank, (note_t){.subject = listener->subject});
}

void gyre_probe_stop_asking(gyre_listener_t *listener)
{
    if (listener->present)
        listener->probe->asking = NULL;
    free(listener->present);
    listener->present = NULL;
}

/* A call may leave outside MPI, so the messages that it leaves open are given up later, inside. */
void gyre_probe_leave(gyre_listener_t *listener)
{
    probe_t *probe = listener->probe;
    if (!probe)
        return;
    gyre_worker_lock(&gyre_probe_worker);
    gyre_probe_stop_asking(listener);
    LIST_REMOVE(listener, link);
    listener->probe = NULL;
    if (listener->subject.queue == GYRE_UNNUMBERED && probe->asked.subject.queue == GYRE_UNNUMBERED)
        probe->asked = (note_t){0};
    gyre_worker_list(&gyre_probe_worker, true);
    gyre_worker_unlock(&gyre_probe_worker);
}

static void hang_up(probe_t *probe)
{
    posted_t *posted = NULL;
    LIST_REMOVE(probe, link);
    probe->open = false;
    LIST_FOREACH (posted, &probe->outgoing, link)
        probe->team->oob->cancel(&posted->request);
    probe->team->oob->cancel(&probe->listening);
}

static unsigned hang_up_deserted(gyre_worker_t *worker, bool inside_mpi)
{
    (void)worker;
    for (probe_t *probe = LIST_FIRST(&open_probes), *next; probe && inside_mpi; probe = next) {
        next = LIST_NEXT(probe, link);
        if (LIST_EMPTY(&probe->listeners))
            hang_up(probe);
    }
    return inside_mpi ? 0 : GYRE_WORK_IN_MPI;
}

gyre_worker_t gyre_probe_worker = {.advance = hang_up_deserted, .lock = PTHREAD_MUTEX_INITIALIZER};

/* The mailbox is in MPI_COMM_WORLD, which may go before the other communicators, so all deserted probes hang up. */
void gyre_probe_close(gyre_team_t *team)
{
    probe_t *probe = team->probe;
    if (!ever_opened)
        return;
    gyre_worker_lock(&gyre_probe_worker);
    hang_up_deserted(NULL, true);
    if (probe && probe->open)
        hang_up(probe);
    gyre_worker_unlock(&gyre_probe_worker);
    if (!probe)
        return;
    for (posted_t *posted = LIST_FIRST(&probe->outgoing), *next; posted; posted = next) {
        next = LIST_NEXT(posted, link);
        free(posted);
    }
    free(probe);
    team->probe = NULL;
}
