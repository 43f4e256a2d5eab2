/* The notes of the roll call, which travel through the courier's mailbox. */
#include "coll/line.h"

#include <stdlib.h>

typedef struct {
    gyre_roll_subject_t subject;
    uint64_t group;
    int32_t rank;
    uint32_t is_answer;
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
    gyre_roll_subject_t asking;
    bool *present;
};

static gyre_roll_t *open_rolls;
static bool some_are_deserted;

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

static bool has_entered(const gyre_group_t *group, gyre_roll_subject_t subject)
{
    if (subject.line == GYRE_UNNUMBERED)
        return group->state->roll->unnumbered > 0;
    const gyre_line_t *line = LIST_FIRST(&group->state->persistent);
    while (line && line->serial != subject.line)
        line = LIST_NEXT(line, in_persistent);
    return subject.line ? line && line->entered >= subject.number : group->entered >= subject.number;
}

static bool same_call(gyre_roll_subject_t a, gyre_roll_subject_t b)
{
    return a.line == b.line && a.number == b.number;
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
    if (roll->present && same_call(note.subject, roll->asking))
        roll->present[note.rank] = true;
    if (note.is_answer || !has_entered(group, note.subject))
        return;
    if (!same_call(note.subject, roll->asked.subject) || note.rank < roll->asked.rank)
        roll->asked = note;
    note.is_answer = true;
    post(group, note.rank, note);
}

void gyre_roll_listen(gyre_group_t *group)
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

int gyre_roll_asker(const gyre_group_t *group, gyre_roll_subject_t subject)
{
    const note_t *asked = &group->state->roll->asked;
    return same_call(asked->subject, subject) ? asked->rank : -1;
}

bool *gyre_roll_call(gyre_group_t *group, gyre_roll_subject_t subject)
{
    gyre_roll_t *roll = group->state->roll;
    if (roll->present || !(roll->present = calloc((size_t)group->courier.size, sizeof *roll->present)))
        return NULL;
    roll->asking = subject;
    roll->present[group->courier.rank] = true;
    for (int rank = 0; rank < group->courier.size; rank++)
        if (rank != group->courier.rank)
            post(group, rank, (note_t){.subject = subject});
    return roll->present;
}

void gyre_roll_end(gyre_group_t *group)
{
    free(group->state->roll->present);
    group->state->roll->present = NULL;
}

bool gyre_roll_join(gyre_group_t *group, bool unnumbered)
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
    roll->unnumbered += unnumbered;
    return true;
}

void gyre_roll_leave(gyre_group_t *group, bool unnumbered)
{
    gyre_roll_t *roll = group->state->roll;
    some_are_deserted |= --roll->listeners == 0;
    roll->unnumbered -= unnumbered;
    if (unnumbered && roll->asked.subject.line == GYRE_UNNUMBERED)
        roll->asked = (note_t){0};
}

bool gyre_rolls_are_open(void)
{
    return open_rolls != NULL;
}

void gyre_rolls_hang_up(void)
{
    if (!some_are_deserted)
        return;
    some_are_deserted = false;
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
