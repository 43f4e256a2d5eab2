/* Counts that run past the end of an allocation, on the last rank only. */
#include "tests/mpi/fault/fault.h"

#define ALLOCATED (4 * TEST_MIB) /* which is also what a VMM buffer of a little less has mapped */

static void overrun(memory_t kind, form_t form, warmth_t warmth, bool input)
{
    MPI_Comm comm = fault_comm(warmth, "%s-%s", memory_names[kind], form_names[form]);
    sum_t sum = sum_create(comm, MEMORY_PLAIN, LARGE);
    buffer_t narrow = buffer_allocate(kind, ALLOCATED - (kind == MEMORY_VMM));
    call_t call = sum_call(&sum, form);
    if (test_rank == test_size - 1)
        (input ? &call.send : &call.receive)->at = narrow.at + ALLOCATED - (LARGE - 1) * sizeof(float);
    sum_fill(&sum);
    floats_write(&sum.output, -1, 0);
    fault_expect_class(call_try(&call), MPI_ERR_BUFFER);
    floats_expect(&sum.output, -1, 0);
    buffer_free(&narrow);
    sum_destroy(&sum);
    fault_expect_working(&comm);
}

SCENARIO(overrun_by_one, NEEDS_GPU)
{
    for (int i = 0; i < 2 * FORMS; i++)
        overrun(MEMORY_PLAIN, (form_t)(i % FORMS), (warmth_t)(i % 2), i < FORMS);
}

SCENARIO(overrun_other_kinds, NEEDS_GPU)
{
    for (memory_t kind = MEMORY_POOL; kind < MEMORY_KINDS; kind++)
        overrun(kind, BLOCKING, WARM, false);
}

/* The packed bytes would fit; the gaps between them do not. */
SCENARIO(overrun_by_stride, NEEDS_GPU)
{
    MPI_Comm comm = fault_comm(WARM, "strided");
    drill_t drill = fault_drill(comm, GATHER, BLOCKING, LARGE, MEMORY_PLAIN);
    drill.root = test_size - 1;
    drill.strided = true;
    drill_prepare(&drill);
    drill.call.receive.at = drill.output.at + 4 * sizeof(uint32_t);
    fault_expect_class(call_try(&drill.call), MPI_ERR_BUFFER);
    fault_drill_free(&drill);
    fault_expect_working(&comm);
}

/* A VMM buffer is two mappings, each about half of it. */
SCENARIO(span_two_mappings, NEEDS_GPU)
{
    sum_twice(MPI_COMM_WORLD, MEMORY_VMM, (ALLOCATED - TEST_KIB) / sizeof(float), BLOCKING);
}

SCENARIO(overrun_without_a_vote, NEEDS_GPU)
{
    MPI_Comm comm = fault_comm(COLD, "unvoted");
    buffer_t buffer = buffer_allocate(MEMORY_PLAIN, test_rank == 0 ? 512 : 1024);
    MPI_Bcast(buffer.at, 1024, MPI_BYTE, 0, comm);
    test_fail("the call returned");
}

SCENARIO(overrun_alone, NEEDS_GPU)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    buffer_t buffer = buffer_allocate(MEMORY_PLAIN, 512);
    call_t call = {.collective = ALLREDUCE,
                   .form = NONBLOCKING,
                   .send.at = MPI_IN_PLACE,
                   .op = MPI_SUM,
                   .comm = comm,
                   .receive = {.at = buffer.at + 508, .count = 2, .type = MPI_INT}};
    if (test_rank == test_size - 1)
        fault_expect_class(call_try(&call), MPI_ERR_BUFFER);
    buffer_free(&buffer);
    MPI_Comm_free(&comm);
}
