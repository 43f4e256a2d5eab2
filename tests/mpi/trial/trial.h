/* One drawn call on this rank, beside the same call on packed host memory that tells its right result. */
#pragma once

#include "tests/mpi/trial/role.h"

typedef struct {
    side_t send, receive;
    call_t call;
} attempt_t;

typedef struct {
    draw_t draw;
    role_t role;
    attempt_t tested, reference;
} trial_t;

/* `random` is this rank's own. A trial must not move. */
void trial_create(trial_t *trial, const draw_t *draw, const group_t *group, random_t *random);
void trial_destroy(trial_t *trial);

/* Fills the buffers with new data, and finds the right result. Collective. */
void trial_prepare(trial_t *trial, random_t *random);

/* Fails the test unless every byte of both buffers is right. */
void trial_verify(trial_t *trial, int number);

void trial_describe(const trial_t *trial, char *text, size_t room);
