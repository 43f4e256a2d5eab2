/* Buffers in pairs, and datatypes for them. */
#include "tests/mpi/scenario/twins.h"

#include <string.h>

static unsigned char content[TWIN_BYTES];

twins_t twins_create(memory_t kind)
{
    return (twins_t){{buffer_allocate(MEMORY_HOST, TWIN_BYTES), buffer_allocate(kind, TWIN_BYTES)}};
}

void twins_destroy(twins_t *twins)
{
    buffer_free(&twins->side[0]);
    buffer_free(&twins->side[1]);
}

void twins_fill(const twins_t *twins, int salt)
{
    for (int i = 0; i < TWIN_BYTES; i++)
        content[i] = (unsigned char)((i + 17 * salt + 5 * test_rank) % 251);
    buffer_write(&twins->side[0], content);
    buffer_write(&twins->side[1], content);
}

void twins_compare(const twins_t *twins)
{
    const unsigned char *expected = (const unsigned char *)twins->side[0].at;
    buffer_read(&twins->side[1], content);
    if (memcmp(content, expected, TWIN_BYTES) != 0)
        for (int i = 0; i < TWIN_BYTES; i++)
            CHECK(content[i] == expected[i], "byte %d is %d, but %d on host memory", i, content[i], expected[i]);
}

data_t twin_data(const buffer_t *buffer, int shape)
{
    data_t data = {buffer->at, 3, MPI_DATATYPE_NULL};
    MPI_Datatype part;
    MPI_Aint address;
    switch (shape) {
    case 0:
        MPI_Type_contiguous(1001, MPI_DOUBLE, &data.type);
        break;
    case 1:
        MPI_Type_vector(500, 3, 7, MPI_INT, &data.type);
        break;
    case 2: /* out of order, and so many that Open MPI 5 makes one type of them */
        MPI_Type_indexed(3, (int[]){2, 1, 4}, (int[]){9, 1, 3}, MPI_FLOAT, &data.type);
        data.count = 400;
        break;
    case 3: /* mixed elements, in a loop */
        MPI_Type_create_struct(3, (int[]){2, 1, 2}, (MPI_Aint[]){0, 8, 24},
                               (MPI_Datatype[]){MPI_SHORT, MPI_DOUBLE, MPI_INT}, &part);
        MPI_Type_vector(40, 2, 3, part, &data.type);
        MPI_Type_free(&part);
        break;
    case 4:
        MPI_Get_address(buffer->at + 24, &address);
        MPI_Type_create_hindexed(1, (int[]){700}, &address, MPI_INT, &data.type);
        data.at = MPI_BOTTOM;
        break;
    case 5:
        MPI_Type_dup(MPI_DOUBLE_INT, &data.type);
        break;
    default:
        MPI_Type_dup(MPI_INT, &data.type);
        data.count = 0;
    }
    MPI_Type_commit(&data.type);
    return data;
}
