/* Messages in device memory, as stencil codes send them. Open MPI on host memory gives the answers. */
#include "tests/mpi/scenario/scenario.h"
#include "tests/mpi/support/random.h"
#include "tests/mpi/support/spinner.h"

#include <stdlib.h>
#include <string.h>

enum { FACES = 6 };

/* A buffer, and its twin in host memory. */
typedef struct {
    buffer_t buffer;
    char *twin;
} pair_t;

static void refill(const pair_t *pair, int salt)
{
    random_t random = random_from(test_rank, salt);
    random_fill(&random, pair->twin, pair->buffer.bytes);
    buffer_write(&pair->buffer, pair->twin);
}

static pair_t pair_new(memory_t kind, size_t bytes)
{
    return (pair_t){buffer_allocate(kind, bytes), test_allocate(bytes)};
}

static void pair_free(pair_t *pair)
{
    buffer_free(&pair->buffer);
    free(pair->twin);
}

static void compare(const pair_t *pair)
{
    char *found = test_allocate(pair->buffer.bytes);
    buffer_read(&pair->buffer, found);
    for (size_t i = 0; i < pair->buffer.bytes; i++)
        CHECK(found[i] == pair->twin[i], "byte %zu of %zu is wrong", i, pair->buffer.bytes);
    free(found);
}

/* The inner layer of a cube of doubles with ghost cells, or the ghost cells on the other side. */
static MPI_Datatype face_of(int side, int face, bool ghost)
{
    int sizes[] = {side + 2, side + 2, side + 2}, widths[] = {side, side, side}, starts[] = {1, 1, 1};
    widths[face / 2] = 1;
    starts[face / 2] = face % 2 ? (ghost ? 0 : side) : (ghost ? side + 1 : 1);
    MPI_Datatype type;
    MPI_Type_create_subarray(3, sizes, widths, starts, MPI_ORDER_C, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    return type;
}

static void exchange_faces(void *cube, int side)
{
    MPI_Request requests[2 * FACES];
    for (int i = 0; i < 2 * FACES; i++) {
        int face = i % FACES, step = (face % 2 == (i < FACES) ? test_size - 1 : 1) * (1 + face / 2);
        MPI_Datatype type = face_of(side, face, i < FACES);
        if (i == FACES)
            MPI_Barrier(MPI_COMM_WORLD);
        if (i < FACES)
            MPI_Irecv(cube, 1, type, (test_rank + step) % test_size, face, MPI_COMM_WORLD, &requests[i]);
        else
            MPI_Isend(cube, 1, type, (test_rank + step) % test_size, face, MPI_COMM_WORLD, &requests[i]);
        MPI_Type_free(&type);
    }
    MPI_Waitall(2 * FACES, requests, MPI_STATUSES_IGNORE);
}

static void exchange_cubes(memory_t kind, int side)
{
    test_doing("a cube of %d in %s memory", side, memory_names[kind]);
    pair_t cube = pair_new(kind, sizeof(double) * (side + 2) * (side + 2) * (side + 2));
    for (int round = 0; round < 3; round++) {
        refill(&cube, round);
        exchange_faces(cube.buffer.at, side);
        exchange_faces(cube.twin, side);
        compare(&cube);
    }
    pair_free(&cube);
}

SCENARIO(halo_of_a_cube, NEEDS_GPU)
{
    for (memory_t kind = MEMORY_PLAIN; kind < MEMORY_KINDS; kind++) {
        exchange_cubes(kind, 3);
        exchange_cubes(kind, 37);
    }
}

/* Each kind of memory at each end, with gaps and without, around the lengths at which the way changes. */
SCENARIO(messages_between_all_kinds, NEEDS_GPU)
{
    static const int lengths[] = {0, 1, 60, 61, 62, 4099, (512 << 10) + 1, 2600 << 10};
    static const memory_t kinds[] = {MEMORY_HOST, MEMORY_PLAIN, MEMORY_POOL};
    const size_t room = 6 << 20;
    MPI_Datatype types[2] = {MPI_BYTE};
    MPI_Type_create_resized(MPI_BYTE, 0, 2, &types[1]);
    MPI_Type_commit(&types[1]);
    for (int pairing = 0; pairing < 9; pairing++) {
        pair_t from = pair_new(kinds[pairing / 3], room), to = pair_new(kinds[pairing % 3], room);
        refill(&from, pairing);
        for (int i = 0; i < 32; i++) {
            int length = lengths[i / 4], counts[2];
            if (length > 8192 && i % 4 && (i + pairing) % 3)
                continue;
            test_doing("%d bytes, pairing %d, gaps %d", length, pairing, i % 4);
            pair_t part = {buffer_part(&to.buffer, 0, 2 * (size_t)length + 200), to.twin};
            refill(&part, i);
            for (int twin = 0; twin < 2; twin++) {
                MPI_Status status;
                MPI_Sendrecv(twin ? from.twin : from.buffer.at, length, types[i % 2], (test_rank + 1) % test_size, i,
                             twin ? to.twin : to.buffer.at, length + i % 3 * 40, types[i / 2 % 2],
                             (test_rank + test_size - 1) % test_size, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
                MPI_Get_count(&status, MPI_BYTE, &counts[twin]);
                CHECK(status.MPI_TAG == i && counts[twin] == length, "got tag %d and %d bytes", status.MPI_TAG,
                      counts[twin]);
            }
            compare(&part);
        }
        pair_free(&from);
        pair_free(&to);
    }
    MPI_Type_free(&types[1]);
}

/* The copy is not waited for, and the kernel behind it ends only after the exchange. */
SCENARIO(messages_beside_a_kernel, NEEDS_GPU)
{
    enum { BYTES = 8 << 20 };
    spinner_t spinner = spinner_create();
    pair_t source = pair_new(MEMORY_PLAIN, BYTES), to = pair_new(MEMORY_PLAIN, BYTES);
    buffer_t from = buffer_allocate(MEMORY_PLAIN, BYTES);
    spinner_t in_default_stream = spinner;
    in_default_stream.stream = NULL;
    for (int round = 0; round < 3; round++) {
        int next = (test_rank + 1) % test_size, last = (test_rank + test_size - 1) % test_size;
        refill(&source, round);
        MPI_Sendrecv(source.twin, BYTES, MPI_BYTE, next, 0, to.twin, BYTES, MPI_BYTE, last, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        CUDA(cuMemcpy(buffer_address(&from), buffer_address(&source.buffer), BYTES));
        spinner_start(&in_default_stream);
        MPI_Sendrecv(from.at, BYTES, MPI_BYTE, next, 0, to.buffer.at, BYTES, MPI_BYTE, last, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        spinner_stop(&in_default_stream);
        compare(&to);
    }
    buffer_free(&from);
    pair_free(&source);
    pair_free(&to);
    spinner_destroy(&spinner);
}
