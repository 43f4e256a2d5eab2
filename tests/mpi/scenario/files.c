/* Every read and write of MPI-IO, on two files in the folder GYRE_TEST_FILES: one for each twin. */
#include "tests/mpi/scenario/twins.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FILE_END = 1002 };
enum { FILE_TYPES = 5 }; /* ROMIO cannot flatten a pair with padding, even in host memory */

/* Those from SHARED on use the shared file pointer. */
/* clang-format off */
typedef enum {
    OWN, ALL, AT, AT_ALL, I_OWN, I_ALL, I_AT, I_AT_ALL, SPLIT_ALL, SPLIT_AT_ALL, SHARED, I_SHARED, ORDERED, SPLIT_ORDERED,
    WAYS
} way_t;

#define DATA data.at, data.count, data.type
#define DEFINE(verb) \
    static int start_##verb(MPI_File file, way_t way, MPI_Offset at, data_t data, MPI_Status *status, \
                            MPI_Request *request) \
    { \
        switch (way) { \
        case OWN: return MPI_File_##verb(file, DATA, status); \
        case ALL: return MPI_File_##verb##_all(file, DATA, status); \
        case AT: return MPI_File_##verb##_at(file, at, DATA, status); \
        case AT_ALL: return MPI_File_##verb##_at_all(file, at, DATA, status); \
        case SHARED: return MPI_File_##verb##_shared(file, DATA, status); \
        case ORDERED: return MPI_File_##verb##_ordered(file, DATA, status); \
        case I_OWN: return MPI_File_i##verb(file, DATA, request); \
        case I_ALL: return MPI_File_i##verb##_all(file, DATA, request); \
        case I_AT: return MPI_File_i##verb##_at(file, at, DATA, request); \
        case I_AT_ALL: return MPI_File_i##verb##_at_all(file, at, DATA, request); \
        case I_SHARED: return MPI_File_i##verb##_shared(file, DATA, request); \
        case SPLIT_ALL: \
            return MPI_File_##verb##_all_begin(file, DATA) || MPI_File_##verb##_all_end(file, data.at, status); \
        case SPLIT_AT_ALL: \
            return MPI_File_##verb##_at_all_begin(file, at, DATA) || MPI_File_##verb##_at_all_end(file, data.at, status); \
        default: \
            return MPI_File_##verb##_ordered_begin(file, DATA) || MPI_File_##verb##_ordered_end(file, data.at, status); \
        } \
    }
DEFINE(read)
DEFINE(write)
/* clang-format on */

static MPI_File open_file(int number, const char *representation)
{
    char path[4096];
    MPI_File file;
    CHECK(getenv("GYRE_TEST_FILES"), "GYRE_TEST_FILES names no folder");
    snprintf(path, sizeof path, "%s/file-%d", getenv("GYRE_TEST_FILES"), number);
    CHECK(!MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                         MPI_INFO_NULL, &file) &&
              !MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, representation, MPI_INFO_NULL),
          "cannot open %s", path);
    return file;
}

/* Returns the count in bytes. */
static int transfer(MPI_File file, way_t way, bool reads, const buffer_t *buffer, int shape)
{
    data_t data = twin_data(buffer, shape);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status = {0};
    int bytes;
    MPI_Type_size(data.type, &bytes);
    MPI_Offset at = (MPI_Offset)test_rank * bytes * data.count;
    if ((way == SHARED || way == I_SHARED) && test_rank != 0)
        data.count = 0; /* their order would be open */
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(!(way >= SHARED ? MPI_File_seek_shared(file, 0, MPI_SEEK_SET) : MPI_File_seek(file, at, MPI_SEEK_SET)),
          "cannot seek");
    int error = (reads ? start_read : start_write)(file, way, at, data, &status, &request);
    MPI_Type_free(&data.type);
    CHECK(!error && (request == MPI_REQUEST_NULL || !MPI_Wait(&request, &status)), "it failed with %d", error);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Get_count(&status, MPI_BYTE, &bytes);
    return bytes;
}

static void compare_files(const MPI_File *files)
{
    MPI_Offset size[2];
    char *content[2];
    for (int i = 0; i < 2; i++) {
        MPI_File_get_size(files[i], &size[i]);
        content[i] = test_allocate((size_t)size[i] + 1);
        MPI_File_read_at(files[i], 0, content[i], (int)size[i], MPI_BYTE, MPI_STATUS_IGNORE);
    }
    CHECK(size[0] == size[1] && memcmp(content[0], content[1], (size_t)size[0]) == 0, "the files differ");
    free(content[0]);
    free(content[1]);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void on_both(const MPI_File *files, way_t way, bool reads, const twins_t *twins, int shape)
{
    static int salt;
    test_doing("%s in way %d, of shape %d in %s memory", reads ? "reading" : "writing", way, shape,
               memory_names[twins->side[1].kind]);
    twins_fill(twins, salt++);
    int expected = transfer(files[0], way, reads, &twins->side[0], shape);
    int count = transfer(files[1], way, reads, &twins->side[1], shape);
    CHECK(count == expected, "the count is %d, but %d on host memory", count, expected);
    twins_compare(twins);
    compare_files(files);
}

static void resize(const MPI_File *files, MPI_Offset bytes)
{
    for (int i = 0; i < 2; i++)
        CHECK(!MPI_File_set_size(files[i], bytes), "cannot set the size");
}

SCENARIO(files_in_every_way, NEEDS_GPU)
{
    MPI_File files[] = {open_file(0, "native"), open_file(1, "native")};
    for (int i = 0; i < 3 * WAYS; i++) {
        way_t way = (way_t)(i / 3);
        if ((way == I_ALL || way == I_AT_ALL) && getenv("GYRE_TEST_ROMIO"))
            continue; /* it calls a null pointer, even for host memory */
        twins_t twins = twins_create((memory_t)(MEMORY_PINNED + (i + test_rank) % (MEMORY_KINDS - MEMORY_PINNED)));
        on_both(files, way, false, &twins, i % FILE_TYPES);
        on_both(files, way, true, &twins, i % FILE_TYPES);
        twins_destroy(&twins);
    }
    MPI_File_close(&files[0]);
    MPI_File_close(&files[1]);
}

/* The host's side is read as packed bytes: for a type with gaps, ROMIO itself counts what is not there. */
static void read_short(const MPI_File *files, way_t way, const twins_t *twins, int shape)
{
    static char packed[TWIN_BYTES];
    data_t data = twin_data(&twins->side[0], shape);
    int bytes = 0, position = 0, expected = test_rank ? 0 : FILE_END;
    test_doing("reading past the end in way %d, of shape %d", way, shape);
    twins_fill(twins, shape + 9);
    MPI_Pack(DATA, packed, TWIN_BYTES, &bytes, MPI_COMM_WORLD);
    MPI_File_read_at(files[0], 0, packed, expected, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_Unpack(packed, bytes, &position, DATA, MPI_COMM_WORLD);
    MPI_Type_free(&data.type);
    int count = transfer(files[1], way, true, &twins->side[1], shape);
    CHECK(count == expected, "the count is %d, not %d", count, expected);
    twins_compare(twins);
}

/* The file ends within an element of rank 0's, and before the other ranks' data. */
SCENARIO(files_that_end_early, NEEDS_GPU)
{
    static const way_t ways[] = {OWN, AT, SHARED};
    MPI_File files[] = {open_file(0, "native"), open_file(1, "native")};
    twins_t twins = twins_create(MEMORY_PLAIN);
    on_both(files, AT, false, &twins, 0);
    resize(files, FILE_END);
    for (int i = 0; i < FILE_TYPES * TEST_LENGTH(ways); i++)
        read_short(files, ways[i / FILE_TYPES], &twins, i % FILE_TYPES);
    twins_fill(&twins, 0);
    data_t data = twin_data(&twins.side[1], 1);
    CHECK(!MPI_File_read_at(files[1], 2000, DATA, MPI_STATUS_IGNORE), "cannot read past the end");
    twins_compare(&twins);
    MPI_Type_free(&data.type);
    twins_destroy(&twins);
    MPI_File_close(&files[0]);
    MPI_File_close(&files[1]);
}

SCENARIO(files_in_external32, NEEDS_GPU)
{
    MPI_File files[] = {open_file(0, "external32"), open_file(1, "external32")};
    twins_t twins = twins_create(MEMORY_PLAIN);
    for (int i = 0; i < 4; i++)
        on_both(files, AT, i % 2, &twins, i / 2);
    twins_destroy(&twins);
    MPI_File_close(&files[0]);
    MPI_File_close(&files[1]);
}

/* The other ranks must not wait for the one that fails. */
SCENARIO(files_past_the_allocation, NEEDS_GPU)
{
    MPI_File file = open_file(0, "native");
    buffer_t small = buffer_allocate(MEMORY_PLAIN, TEST_KIB);
    int error =
        MPI_File_write_at_all(file, 0, small.at, test_rank ? 1 : (int)(8 * TEST_MIB), MPI_BYTE, MPI_STATUS_IGNORE);
    CHECK(error == (test_rank ? MPI_SUCCESS : MPI_ERR_BUFFER), "the result is %d", error);
    buffer_free(&small);
    MPI_File_close(&file);
}
