/* From a collective's arguments to the engine's description of the call. */
#pragma once

#include "component/coll/args/arguments.h"

/* Above 0 while this thread is in the previous module: the calls that it makes then are Open MPI's own. */
extern _Thread_local int gyre_previous_depth;

/* Which arguments mean something on this rank. */
typedef struct {
    int sends, receives; /* blocks; 0 if that side is not significant */
    bool in_place;
} gyre_roles_t;

gyre_roles_t gyre_roles_of(const gyre_arguments_t *arguments);

/* On a communicator with a topology. */
void gyre_count_neighbours(ompi_communicator_t *comm, int *sources, int *destinations);

/* Fills the whole call but for what gyre_call_locate adds. False if out of memory. Either way, forget it afterwards. */
bool gyre_describe(const gyre_arguments_t *arguments, gyre_form_t form, gyre_call_t *call);

/* A call without its buffers, which count as host memory. */
void gyre_describe_signature(const gyre_arguments_t *arguments, gyre_form_t form, gyre_call_t *call);

/* The short way: only the bytes of a block, if CUDA is not initialised and the call is one that may vote. */
bool gyre_describe_length(const gyre_arguments_t *arguments, size_t *bytes);

static inline void gyre_describe_forget(gyre_call_t *call)
{
    if (gyre_traits[call->sig.collective].varies) {
        free(call->buffer[GYRE_INPUT].blocks);
        free(call->buffer[GYRE_OUTPUT].blocks);
    }
}
