/* The roll call. A rank that has waited too long asks every other whether it has entered the call. Those that wait too
 * are listening, and answer; the rest are missing. Low ranks ask first, and a rank that was asked keeps quiet, so there
 * is one warning and no storm of messages. */
#include "base/clock.h"
#include "base/log.h"
#include "base/settings.h"
#include "coll/line.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

/* In seconds. */
#define LISTEN_AFTER 0.05
#define LEAST_ANSWER_TIME 0.5
#define LOOK_EVERY 1.0
#define HEAD_START 0.05 /* for each halving of the rank */

/* A call that never votes has no number, so all that can be asked is who waits in such a call too. */
#define UNNUMBERED UINT64_MAX

enum { NAMED_RANKS = 16 };

typedef struct {
    uint64_t line, number; /* which call */
    uint32_t group;
    int32_t rank;
    uint64_t is_answer;
} note_t;

typedef struct posted {
    struct posted *next;
    gyre_letter_t *letter;
    note_t note;
} posted_t;

struct gyre_roll {
    gyre_roll_t *next_open;
    gyre_group_t *group;       /* while it is open */
    int listeners, unnumbered; /* the second are among the first */
    gyre_letter_t *listening;
    note_t incoming;
    posted_t *outgoing;
    note_t asked; /* the last question from another rank */
    note_t asking;
    bool *present;
};

static gyre_roll_t *open_rolls;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / GYRE_NS_PER_SECOND;
}

static void post(gyre_group_t *group, int peer, note_t note)
{
    gyre_roll_t *roll = group->state->roll;
    posted_t *posted = malloc(sizeof *posted);
    if (!posted)
        return;
    *posted = (posted_t){.next = roll->outgoing, .note = note};
    posted->note.group = group->courier.id;
    posted->note.rank = group->courier.rank;
    roll->outgoing = posted;
    group->courier.send(&group->courier, peer, GYRE_COURIER_MAILBOX, &posted->note, sizeof note, &posted->letter);
}

static bool has_entered(const gyre_group_t *group, const note_t *note)
{
    if (note->line == UNNUMBERED)
        return group->state->roll->unnumbered > 0;
    const gyre_line_t *line = group->state->persistent;
    while (line && line->serial != note->line)
        line = line->next_persistent;
    return note->line ? line && line->entered >= note->number : group->entered >= note->number;
}

static bool same_call(const note_t *a, const note_t *b)
{
    return a->line == b->line && a->number == b->number;
}

/* Any group's listener may get any group's note. */
static void hear(note_t note)
{
    gyre_roll_t *roll = open_rolls;
    while (roll && roll->group->courier.id != note.group)
        roll = roll->next_open;
    if (!roll || note.rank < 0 || note.rank >= roll->group->courier.size)
        return;
    gyre_group_t *group = roll->group;
    if (roll->present && same_call(&note, &roll->asking))
        roll->present[note.rank] = true;
    if (note.is_answer || !has_entered(group, &note))
        return;
    if (!same_call(&note, &roll->asked) || note.rank < roll->asked.rank)
        roll->asked = note;
    note.is_answer = true;
    post(group, note.rank, note);
}

static void listen_in(gyre_group_t *group)
{
    gyre_roll_t *roll = group->state->roll;
    gyre_courier_t *courier = &group->courier;
    while (roll->listening || courier->receive(courier, GYRE_COURIER_ANY, GYRE_COURIER_MAILBOX, &roll->incoming,
                                               sizeof roll->incoming, &roll->listening) == GYRE_OK) {
        if (courier->test(&roll->listening) != GYRE_OK)
            break;
        hear(roll->incoming);
    }
    for (posted_t **link = &roll->outgoing, *posted; (posted = *link);) {
        if (courier->test(&posted->letter) == GYRE_PENDING) {
            link = &posted->next;
        } else {
            *link = posted->next;
            free(posted);
        }
    }
}

static bool is_in_engine(const gyre_line_t *line, const gyre_call_t *call)
{
    return line && line->call == call;
}

/* Is every rank that has entered the call sure to be counted? */
static bool is_conclusive(const gyre_group_t *group, const gyre_line_t *line, const gyre_call_t *call)
{
    if (call->ask.form == GYRE_BLOCKING)
        return is_in_engine(line, call) || gyre_traits[call->ask.collective].meets;
    return is_in_engine(line, call) && group->warm && !group->many_nodes;
}

/* A neighbour that entered a nonblocking call and went off to compute does not answer, but its ballot is there. */
static void add_ballots(const gyre_line_t *line, const gyre_call_t *call, bool *present)
{
    if (!is_in_engine(line, call) || !line->group->warm || line->phase == gyre_begin)
        return;
    for (int local = 0; local < line->state->local_size; local++)
        present[line->state->local_ranks[local]] |= gyre_vote_has_posted(line, local);
}

static void warn(gyre_group_t *group, const gyre_call_t *call, const bool *present, bool conclusive, double seconds)
{
    gyre_courier_t *courier = &group->courier;
    char name[GYRE_CALL_NAME_BYTES], list[3000] = "";
    gyre_call_name(&call->ask, name);
    FILE *text = fmemopen(list, sizeof list - 1, "w");
    int missing = 0;
    for (int rank = 0; text && rank < courier->size; rank++)
        if (!present[rank] && ++missing <= NAMED_RANKS)
            fprintf(text, "%srank %d on %s has not entered %s", missing > 1 ? "; " : "", rank,
                    courier->host(courier, rank), name);
    if (text && missing > NAMED_RANKS)
        fprintf(text, "; nor have %d more ranks", missing - NAMED_RANKS);
    if (text && !conclusive)
        fputs(" (a rank that did enter it, but no longer waits in a collective, is listed too)", text);
    if (text)
        fclose(text);
    gyre_warn("%s on %s has waited %.0f s: %s", name, group->name(group), seconds,
              missing ? list
                      : "every rank has entered it, so one of them waits for its GPU, or passed other arguments "
                        "(coll_gyre_check=1 finds those)");
}

static double head_start(int rank)
{
    return rank ? HEAD_START * (32 - __builtin_clz((unsigned)rank)) : 0;
}

static void call_the_roll(gyre_watch_t *watch, gyre_group_t *group, note_t note, double waited)
{
    gyre_roll_t *roll = group->state->roll;
    if (roll->present || !(watch->present = calloc((size_t)group->courier.size, sizeof *watch->present)))
        return;
    roll->present = watch->present;
    roll->asking = note;
    watch->called_at = waited;
    watch->present[group->courier.rank] = true;
    for (int rank = 0; rank < group->courier.size; rank++)
        if (rank != group->courier.rank)
            post(group, rank, note);
}

static void end_roll_call(gyre_watch_t *watch, gyre_group_t *group)
{
    if (watch->present)
        group->state->roll->present = NULL;
    free(watch->present);
    watch->present = NULL;
    watch->over = true;
}

static bool start_listening(gyre_watch_t *watch, gyre_group_t *group, const gyre_call_t *call)
{
    gyre_group_state_t *state = gyre_group_state(group);
    if (!state || (!state->roll && !(state->roll = calloc(1, sizeof *state->roll))))
        return false;
    gyre_roll_t *roll = state->roll;
    if (!roll->group) {
        roll->group = group;
        roll->next_open = open_rolls;
        open_rolls = roll;
    }
    roll->listeners++;
    watch->unnumbered = call->number == 0;
    roll->unnumbered += watch->unnumbered;
    return watch->listening = true;
}

/* Not every launcher ends a job when one of its ranks dies, and a fused kernel would wait for that rank for ever. */
static bool has_lost_neighbour(gyre_group_t *group, const gyre_call_t *call)
{
    const gyre_group_state_t *state = group->state;
    for (int local = 0; group->warm && local < state->local_size; local++) {
        int rank = state->local_ranks[local];
        if (kill(state->segments[local]->name.process, 0) != 0 && errno == ESRCH) {
            char cause[256];
            snprintf(cause, sizeof cause, "rank %d on %s has died", rank, group->courier.host(&group->courier, rank));
            gyre_call_complain(call, group->name(group), cause);
            return true;
        }
    }
    return false;
}

/* Host-only programs often wait long in a call that gyre only passes on. There a rank answers, but does not ask. */
static bool may_ask(const gyre_group_t *group, const gyre_line_t *line, const gyre_call_t *call)
{
    return line || group->warm || group->saw_device || gyre_call_on_device(call) || gyre_settings.timeout > 0;
}

bool gyre_watch_is_due(gyre_watch_t *watch)
{
    double time = now();
    if (watch->since == 0)
        watch->since = time;
    return time - watch->since >= LISTEN_AFTER;
}

gyre_status_t gyre_watch_poll(gyre_watch_t *watch, gyre_group_t *group, const gyre_line_t *line,
                              const gyre_call_t *call)
{
    if (!gyre_watch_is_due(watch))
        return GYRE_OK;
    double waited = now() - watch->since, timeout = gyre_settings.timeout, patience = gyre_settings.warn_after;
    if (is_in_engine(line, call) && waited >= watch->looked_at + LOOK_EVERY) {
        watch->looked_at = waited;
        if (has_lost_neighbour(group, call))
            return GYRE_ERR_LOST;
    }
    if (timeout > 0 && (patience <= 0 || timeout < patience))
        patience = timeout;
    if (patience <= 0 || waited < patience / 100 || !(watch->listening || start_listening(watch, group, call)))
        return GYRE_OK;
    listen_in(group);

    const gyre_roll_t *roll = group->state->roll;
    note_t note = {.line = watch->unnumbered ? UNNUMBERED : line ? line->serial : 0, .number = call->number};
    double answer_time = patience / 20 > LEAST_ANSWER_TIME ? patience / 20 : LEAST_ANSWER_TIME;
    if (same_call(&roll->asked, &note) && (!watch->present || roll->asked.rank < group->courier.rank))
        end_roll_call(watch, group);
    if (!watch->over && !watch->present && waited >= patience + head_start(group->courier.rank) &&
        may_ask(group, line, call))
        call_the_roll(watch, group, note, waited);
    if (watch->present && waited >= watch->called_at + answer_time) {
        add_ballots(line, call, watch->present);
        warn(group, call, watch->present, is_conclusive(group, line, call), waited);
        end_roll_call(watch, group);
    }
    /* Late enough for the warning to be out, wherever it comes from. */
    bool late =
        timeout > 0 && waited >= timeout && waited >= patience + head_start(group->courier.size) + 2 * answer_time;
    return late ? GYRE_ERR_TIMEOUT : GYRE_OK;
}

void gyre_watch_stop(gyre_watch_t *watch, gyre_group_t *group)
{
    if (!watch->listening)
        return;
    end_roll_call(watch, group);
    watch->listening = false;
    gyre_roll_t *roll = group->state->roll;
    roll->listeners--;
    roll->unnumbered -= watch->unnumbered;
    if (watch->unnumbered && roll->asked.line == UNNUMBERED)
        roll->asked = (note_t){0};
}

bool gyre_rolls_are_open(void)
{
    return open_rolls != NULL;
}

void gyre_rolls_hang_up(void)
{
    for (gyre_roll_t **link = &open_rolls, *roll; (roll = *link);) {
        if (roll->listeners > 0) {
            link = &roll->next_open;
            continue;
        }
        *link = roll->next_open;
        gyre_courier_t *courier = &roll->group->courier;
        roll->group = NULL;
        for (posted_t *posted = roll->outgoing; posted; posted = posted->next)
            if (posted->letter)
                courier->cancel(&posted->letter);
        if (roll->listening)
            courier->cancel(&roll->listening);
    }
}

void gyre_roll_free(gyre_roll_t *roll)
{
    if (roll && roll->group)
        gyre_rolls_hang_up();
    while (roll && roll->outgoing) {
        posted_t *posted = roll->outgoing;
        roll->outgoing = posted->next;
        free(posted);
    }
    free(roll);
}
