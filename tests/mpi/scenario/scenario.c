/* What the scenarios share. */
#include "tests/mpi/scenario/scenario.h"

#include <stdlib.h>

enum { PERIOD = 251, MEETING_TAG = 7777 };

size_t scenario_size(size_t quick, size_t full)
{
    return getenv("GYRE_TEST_FULL") ? full : quick;
}

void scenario_meet(void)
{
    for (int step = 1; step < test_size; step *= 2)
        MPI_Sendrecv(NULL, 0, MPI_BYTE, (test_rank + step) % test_size, MEETING_TAG, NULL, 0, MPI_BYTE,
                     (test_rank + test_size - step) % test_size, MEETING_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

MPI_Comm scenario_warm_world(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    sum_twice(comm, MEMORY_PLAIN, 16, BLOCKING);
    return comm;
}

static float pattern(int factor, size_t position)
{
    return (float)(factor * (int)(1 + position % PERIOD));
}

void floats_write(const buffer_t *buffer, int factor, size_t salt)
{
    float *values = test_allocate(buffer->bytes);
    for (int i = 0; i < floats_in(buffer); i++)
        values[i] = pattern(factor, i + salt);
    buffer_write(buffer, values);
    free(values);
}

void floats_expect(const buffer_t *buffer, int factor, size_t salt)
{
    float *values = test_allocate(buffer->bytes);
    buffer_read(buffer, values);
    for (int i = 0; i < floats_in(buffer); i++)
        CHECK(values[i] == pattern(factor, i + salt), "float %d of %d in %s memory is %g, not %g", i, floats_in(buffer),
              memory_names[buffer->kind], values[i], pattern(factor, i + salt));
    free(values);
}

sum_t sum_create(MPI_Comm comm, memory_t kind, size_t floats)
{
    size_t bytes = floats * sizeof(float);
    return (sum_t){comm, buffer_allocate(kind, bytes), buffer_allocate(kind, bytes), 0};
}

void sum_destroy(sum_t *sum)
{
    if (sum->input.at != sum->output.at)
        buffer_free(&sum->input);
    buffer_free(&sum->output);
}

void sum_fill(sum_t *sum)
{
    int rank;
    MPI_Comm_rank(sum->comm, &rank);
    floats_write(&sum->input, rank + 1, ++sum->salt);
}

call_t sum_call(const sum_t *sum, form_t form)
{
    return (call_t){.collective = ALLREDUCE,
                    .form = form,
                    .send.at = sum->input.at == sum->output.at ? MPI_IN_PLACE : sum->input.at,
                    .receive = {.at = sum->output.at, .count = floats_in(&sum->output), .type = MPI_FLOAT},
                    .op = MPI_SUM,
                    .comm = sum->comm};
}

void sum_verify(const sum_t *sum)
{
    int size;
    MPI_Comm_size(sum->comm, &size);
    floats_expect(&sum->output, size * (size + 1) / 2, sum->salt);
}

void sum_run(sum_t *sum, form_t form)
{
    call_t call = sum_call(sum, form);
    sum_fill(sum);
    call_complete(&call);
    sum_verify(sum);
}

void sum_twice(MPI_Comm comm, memory_t kind, size_t floats, form_t form)
{
    sum_t sum = sum_create(comm, kind, floats);
    sum_run(&sum, form);
    sum_run(&sum, form);
    sum_destroy(&sum);
}
