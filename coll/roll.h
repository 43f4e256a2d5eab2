/* The roll call: ask every rank of a group whether it has entered a call. Those that wait too are listening, and
 * answer.
 *
 * The caller holds the engine's lock. All that takes a group may communicate, but for leaving and ending.
 */
#ifndef GYRE_COLL_ROLL_H
#define GYRE_COLL_ROLL_H

#include "coll/engine.h"

typedef struct gyre_roll gyre_roll_t;

/* Which call. One that never votes has no number, so all that can be asked is who waits in such a call too. */
#define GYRE_UNNUMBERED UINT64_MAX
typedef struct {
    uint64_t line, number;
} gyre_roll_subject_t;

/* For each call that waits. Joining fails if memory is short. */
bool gyre_roll_join(gyre_group_t *group, bool unnumbered);
void gyre_roll_leave(gyre_group_t *group, bool unnumbered);

/* Take in answers, and give them. */
void gyre_roll_listen(gyre_group_t *group);

/* The lowest other rank that has asked about this call, or -1. */
int gyre_roll_asker(const gyre_group_t *group, gyre_roll_subject_t subject);

/* Returns, by rank, who has answered so far, until the end. NULL if the group's roll is being called already. */
bool *gyre_roll_call(gyre_group_t *group, gyre_roll_subject_t subject);
void gyre_roll_end(gyre_group_t *group);

/* A call may leave outside MPI, so the messages that it leaves open are given up later, inside. */
bool gyre_rolls_are_open(void);
void gyre_rolls_hang_up(void);

void gyre_roll_free(gyre_roll_t *roll);

#endif
