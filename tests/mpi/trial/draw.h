/* The choices about a call that all ranks make alike, from the same random numbers. */
#pragma once

#include "tests/mpi/support/buffer.h"
#include "tests/mpi/support/call.h"
#include "tests/mpi/trial/element.h"
#include "tests/mpi/trial/group.h"

/* Each text is a list of names with commas between them, or NULL for any. */
typedef struct {
    const char *collectives, *forms, *memories, *groups, *types, *operations, *shapes, *allocations;
    size_t min_bytes, max_bytes;
    bool native; /* only calls that gyre promises to run itself */
} filter_t;

typedef struct {
    collective_t collective;
    form_t form;
    group_kind_t group;
    reduction_t reduction; /* the operation is NULL where data is only moved */
    int length, grain;     /* elements in a block, at most; and a divisor of every block's length */
    bool in_place, derived;
    unsigned memories;  /* a bit for each kind that ranks may choose */
    bool reused, fresh; /* the allocations that they may choose */
    uint64_t key;       /* for the root and the varying counts */
} draw_t;

/* Draws a call that the filter lets through. If `reduction` is not NULL, the call has that type and operation. */
draw_t draw_call(const filter_t *filter, const reduction_t *reduction, random_t *random);

bool filter_has(const char *list, const char *name);
bool filter_has_reduction(const filter_t *filter, const reduction_t *reduction);

/* Fails, naming the valid words, if the filter has one that means nothing. */
void filter_check(const filter_t *filter);
