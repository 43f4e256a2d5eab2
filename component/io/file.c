/* The entries of an io module that take a buffer. */
#include "component/io/file.h"

#include "component/io/transfer.h"

typedef struct {
    mca_io_base_module_2_0_0_t module;
    gyre_file_transfer_t *split; /* MPI allows a file one split collective at a time */
} wrapped_t;

/* A file has its own copy of its component's description, with room that nobody uses. */
#define NOTE(file) ((file)->f_io_selected_component.v2_0_0.io_data.reserved)

static wrapped_t *wrapped(const ompi_file_t *file)
{
    void *note = NULL;
    memcpy(&note, NOTE(file), sizeof note);
    return note;
}

static int keep_split(ompi_file_t *file, gyre_file_transfer_t *transfer, int error)
{
    if (!transfer || error)
        return gyre_transfer_end(transfer, error);
    wrapped(file)->split = transfer;
    return MPI_SUCCESS;
}

/* clang-format off */
#define BUFFER_READ void *
#define BUFFER_WRITE const void *
#define PARAMETER_AT MPI_Offset offset,
#define PARAMETER_NEXT
#define ARGUMENT_AT offset,
#define ARGUMENT_NEXT
#define LAST_PARAMETER_WAITS , ompi_status_public_t *status
#define LAST_PARAMETER_STARTS , ompi_request_t **request
#define LAST_PARAMETER_BEGINS
#define LAST_ARGUMENT_WAITS , status
#define LAST_ARGUMENT_STARTS , request
#define LAST_ARGUMENT_BEGINS
#define FORM_WAITS GYRE_BLOCKING
#define FORM_STARTS GYRE_NONBLOCKING
#define FORM_BEGINS GYRE_NONBLOCKING
#define THEN_WAITS gyre_transfer_end(transfer, error)
#define THEN_STARTS gyre_transfer_follow(transfer, error, request)
#define THEN_BEGINS keep_split(file, transfer, error)

/* X(entry, direction, where in the file, how it returns) */
#define ONE_WAY(X, verb, WAY) \
    X(verb, WAY, NEXT, WAITS)         X(verb##_all, WAY, NEXT, WAITS) \
    X(verb##_at, WAY, AT, WAITS)      X(verb##_at_all, WAY, AT, WAITS) \
    X(verb##_shared, WAY, NEXT, WAITS) X(verb##_ordered, WAY, NEXT, WAITS) \
    X(i##verb, WAY, NEXT, STARTS)     X(i##verb##_all, WAY, NEXT, STARTS) \
    X(i##verb##_at, WAY, AT, STARTS)  X(i##verb##_at_all, WAY, AT, STARTS) \
    X(i##verb##_shared, WAY, NEXT, STARTS) \
    X(verb##_all_begin, WAY, NEXT, BEGINS) X(verb##_at_all_begin, WAY, AT, BEGINS) \
    X(verb##_ordered_begin, WAY, NEXT, BEGINS)
#define ENTRIES(X) ONE_WAY(X, read, READ) ONE_WAY(X, write, WRITE)
#define ENDS(X) \
    X(read_all_end, READ)   X(read_at_all_end, READ)   X(read_ordered_end, READ) \
    X(write_all_end, WRITE) X(write_at_all_end, WRITE) X(write_ordered_end, WRITE)

/* A rank whose buffer is refused goes on with an empty one, or the others would wait for it in a collective call. */
#define DEFINE(entry, WAY, WHERE, HOW) \
    static int file_##entry(ompi_file_t *file, PARAMETER_##WHERE BUFFER_##WAY buffer, int count, \
                            ompi_datatype_t *type LAST_PARAMETER_##HOW) \
    { \
        gyre_file_data_t data = {(void *)buffer, count, type}; \
        gyre_file_transfer_t *transfer = NULL; \
        int refusal = gyre_transfer_begin(&transfer, file, GYRE_FILE_##WAY, FORM_##HOW, &data); \
        int error = wrapped(file)->module.io_module_file_##entry(file, ARGUMENT_##WHERE data.buffer, data.count, \
                                                                 data.type LAST_ARGUMENT_##HOW); \
        return refusal ? refusal : THEN_##HOW; \
    }
ENTRIES(DEFINE)

#define DEFINE_END(entry, WAY) \
    static int file_##entry(ompi_file_t *file, BUFFER_##WAY buffer, ompi_status_public_t *status) \
    { \
        gyre_file_transfer_t *transfer = wrapped(file)->split; \
        wrapped(file)->split = NULL; \
        return gyre_transfer_end(transfer, wrapped(file)->module.io_module_file_##entry( \
                                               file, transfer ? gyre_transfer_memory(transfer) : buffer, status)); \
    }
ENDS(DEFINE_END)
/* clang-format on */

static int file_close(ompi_file_t *file)
{
    wrapped_t *own = wrapped(file);
    gyre_transfers_drain(file);
    file->f_io_selected_module.v2_0_0 = own->module;
    int error = own->module.io_module_file_close(file);
    gyre_transfer_end(own->split, MPI_ERR_PENDING);
    free(own);
    return error;
}

int gyre_file_wrap(ompi_file_t *file)
{
    mca_io_base_module_2_0_0_t *module = &file->f_io_selected_module.v2_0_0;
    void *note = malloc(sizeof(wrapped_t));
    if (!note)
        return OMPI_ERR_OUT_OF_RESOURCE;
    *(wrapped_t *)note = (wrapped_t){.module = *module};
    memcpy(NOTE(file), &note, sizeof note);
    /* The bindings report an entry that the module lacks. */
#define TAKE(entry, ...) module->io_module_file_##entry = module->io_module_file_##entry ? file_##entry : NULL;
    ENTRIES(TAKE)
    ENDS(TAKE)
    module->io_module_file_close = file_close;
    return OMPI_SUCCESS;
}
