/* The calls whose bindings touch the buffer themselves. */
#include "tests/mpi/scenario/twins.h"

#include <dlfcn.h>
#include <mpi-ext.h>
#include <stdio.h>

enum { START = 13, TAG = 3 };

static MPI_Aint convert(const buffer_t *typed, const buffer_t *packed, int shape, bool external, bool unpacks)
{
    data_t data = twin_data(typed, shape);
    MPI_Aint far = START;
    int near = START;
    if (external && unpacks)
        MPI_Unpack_external("external32", packed->at, TWIN_BYTES, &far, data.at, data.count, data.type);
    else if (external)
        MPI_Pack_external("external32", data.at, data.count, data.type, packed->at, TWIN_BYTES, &far);
    else if (unpacks)
        MPI_Unpack(packed->at, TWIN_BYTES, &near, data.at, data.count, data.type, MPI_COMM_WORLD);
    else
        MPI_Pack(data.at, data.count, data.type, packed->at, TWIN_BYTES, &near, MPI_COMM_WORLD);
    MPI_Type_free(&data.type);
    return external ? far : near;
}

static void convert_all(memory_t typed_kind, memory_t packed_kind)
{
    twins_t typed = twins_create(typed_kind), packed = twins_create(packed_kind);
    for (int i = 0; i < 4 * TWIN_TYPES; i++) {
        bool unpacks = i & 1, external = i & 2;
        test_doing("%s%s of shape %d in %s memory, packed in %s memory", unpacks ? "unpack" : "pack",
                   external ? "_external" : "", i / 4, memory_names[typed_kind], memory_names[packed_kind]);
        twins_fill(&typed, i);
        twins_fill(&packed, i + 1);
        CHECK(convert(&typed.side[0], &packed.side[0], i / 4, external, unpacks) ==
                  convert(&typed.side[1], &packed.side[1], i / 4, external, unpacks),
              "the positions differ");
        twins_compare(&typed);
        twins_compare(&packed);
    }
    twins_destroy(&typed);
    twins_destroy(&packed);
}

SCENARIO(pack_between_all_kinds, NEEDS_GPU)
{
    for (memory_t kind = MEMORY_PLAIN; kind < MEMORY_KINDS; kind++) {
        convert_all(kind, MEMORY_PLAIN);
        convert_all(kind, kind % 2 ? MEMORY_HOST : MEMORY_PINNED);
        convert_all(MEMORY_HOST, kind);
    }
}

SCENARIO(pack_past_the_allocation, NEEDS_GPU)
{
    buffer_t small = buffer_allocate(MEMORY_PLAIN, TEST_KIB), large = buffer_allocate(MEMORY_HOST, 8 * TEST_MIB);
    int bytes = (int)large.bytes, position = 0;
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    CHECK(MPI_Pack(small.at, bytes, MPI_BYTE, large.at, bytes, &position, comm), "it packed from beyond");
    position = 0;
    CHECK(MPI_Pack(large.at, bytes, MPI_BYTE, small.at, bytes, &position, comm), "it packed to beyond");
    MPI_Comm_free(&comm);
    buffer_free(&small);
    buffer_free(&large);
}

static void replace(const buffer_t *buffer, int shape, bool blocking)
{
    int next = (test_rank + 1) % test_size, previous = (test_rank + test_size - 1) % test_size, count;
    data_t data = twin_data(buffer, shape);
    MPI_Status status;
#if OMPI_MAJOR_VERSION >= 5
    if (!blocking) {
        MPI_Request request;
        MPI_Isendrecv_replace(data.at, data.count, data.type, next, TAG, previous, TAG, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, &status);
    }
#else
    blocking = true;
#endif
    if (blocking)
        MPI_Sendrecv_replace(data.at, data.count, data.type, next, TAG, previous, TAG, MPI_COMM_WORLD, &status);
    MPI_Get_count(&status, data.type, &count);
    CHECK(count == data.count && status.MPI_SOURCE == previous, "%d elements came from %d", count, status.MPI_SOURCE);
    MPI_Type_free(&data.type);
}

SCENARIO(replace_in_all_kinds, NEEDS_GPU)
{
    for (int round = 0; round < MEMORY_KINDS; round++) {
        twins_t twins = twins_create((memory_t)((round + test_rank) % MEMORY_KINDS));
        for (int i = 0; i < 2 * TWIN_TYPES; i++) {
            test_doing("replacing shape %d in %s memory", i / 2, memory_names[twins.side[1].kind]);
            twins_fill(&twins, i);
            replace(&twins.side[0], i / 2, true);
            replace(&twins.side[1], i / 2, i % 2);
            twins_compare(&twins);
        }
        twins_destroy(&twins);
    }
}

SCENARIO(replace_past_the_allocation, NEEDS_GPU)
{
    buffer_t small = buffer_allocate(MEMORY_PLAIN, TEST_KIB);
    MPI_Sendrecv_replace(small.at, (int)(8 * TEST_MIB), MPI_BYTE, 0, TAG, 0, TAG, MPI_COMM_SELF, MPI_STATUS_IGNORE);
}

SCENARIO(ask_for_cuda_support, NEEDS_NO_GPU)
{
    int (*found)(void) = (int (*)(void))(uintptr_t)dlsym(RTLD_DEFAULT, "MPIX_Query_cuda_support");
    printf("linked %d, looked up %d\n", MPIX_Query_cuda_support(), found());
}
