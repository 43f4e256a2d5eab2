/* A rank that has waited too long calls the roll, and those that do not answer are missing. Low ranks ask first, and a
 * rank that was asked keeps quiet, so there is one warning and no storm of messages. */
#include "base/clock.h"
#include "base/log.h"
#include "base/settings.h"
#include "coll/line.h"

#include <stdio.h>

/* In seconds. */
#define LISTEN_AFTER 0.05
#define LEAST_ANSWER_TIME 0.5
#define LOOK_EVERY 1.0
#define HEAD_START 0.05 /* for each halving of the rank */

enum { NAMED_RANKS = 16 };

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / GYRE_NS_PER_SECOND;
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

static void end_roll_call(gyre_watch_t *watch, gyre_group_t *group)
{
    if (watch->present)
        gyre_roll_end(group);
    watch->present = NULL;
    watch->over = true;
}

/* Not every launcher ends a job when one of its ranks dies, and a fused kernel would wait for that rank for ever. */
static bool has_lost_neighbour(gyre_group_t *group, const gyre_call_t *call)
{
    const gyre_group_state_t *state = group->state;
    for (int local = 0; group->warm && local < state->local_size; local++) {
        int rank = state->local_ranks[local];
        if (gyre_segment_owner_is_dead(state->segments[local])) {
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
    if (patience <= 0 || waited < patience / 100)
        return GYRE_OK;
    watch->unnumbered = call->number == 0;
    if (!watch->listening && !(watch->listening = gyre_roll_join(group, watch->unnumbered)))
        return GYRE_OK;
    gyre_roll_listen(group);

    gyre_roll_subject_t subject = {watch->unnumbered ? GYRE_UNNUMBERED : line ? line->serial : 0, call->number};
    double answer_time = patience / 20 > LEAST_ANSWER_TIME ? patience / 20 : LEAST_ANSWER_TIME;
    int asker = gyre_roll_asker(group, subject);
    if (asker >= 0 && (!watch->present || asker < group->courier.rank))
        end_roll_call(watch, group);
    if (!watch->over && !watch->present && waited >= patience + head_start(group->courier.rank) &&
        may_ask(group, line, call)) {
        watch->present = gyre_roll_call(group, subject);
        watch->called_at = waited;
    }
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
    gyre_roll_leave(group, watch->unnumbered);
}
