/* MPI's rules for what each rank sends and receives in a collective. */
#pragma once

#include "tests/mpi/trial/draw.h"
#include "tests/mpi/trial/side.h"

typedef struct {
    contents_t send, receive;
    int root;                   /* as this rank passes it */
    bool in_place;              /* on this rank: MPI_IN_PLACE stands for the buffer that is not significant */
    int result_length;          /* of a reduction on this rank */
    int shares[TEST_MAX_RANKS]; /* of a reduce-scatter */
} role_t;

role_t role_of(const draw_t *draw, const group_t *group);
