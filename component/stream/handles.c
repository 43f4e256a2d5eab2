/* A stream's handle is its place in a table, from 1 on. An info holds bytes as two hexadecimal digits each. */
#include "component/stream/handles.h"

#include "base/lock.h"
#include "base/log.h"
#include "component/stream/message.h"

typedef struct {
    bool used;
    gyre_bound_stream_t bound;
} entry_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static entry_t *entries;
static int entry_count;

int gyre_info_set_hex(MPI_Info info, const char *key, const void *value, int bytes)
{
    char text[MPI_MAX_INFO_VAL] = "";
    if (!info || info == MPI_INFO_NULL)
        return MPI_ERR_INFO;
    if (!key || !*key || strlen(key) >= MPI_MAX_INFO_KEY)
        return MPI_ERR_INFO_KEY;
    if (!value || bytes <= 0 || bytes >= MPI_MAX_INFO_VAL / 2)
        return MPI_ERR_INFO_VALUE;
    for (size_t i = 0; i < (size_t)bytes; i++)
        snprintf(text + 2 * i, sizeof "00", "%02x", ((const unsigned char *)value)[i]);
    return PMPI_Info_set(info, key, text);
}

static bool get(MPI_Info info, const char *key, char text[MPI_MAX_INFO_VAL + 1])
{
    int found = 0;
    return info != MPI_INFO_NULL && PMPI_Info_get(info, key, MPI_MAX_INFO_VAL, text, &found) == MPI_SUCCESS && found;
}

static bool decode(const char *text, void *value, size_t bytes)
{
    enum { HEXADECIMAL = 16 };
    if (strlen(text) != 2 * bytes || strspn(text, "0123456789abcdefABCDEF") != 2 * bytes)
        return false;
    for (size_t i = 0; i < bytes; i++)
        ((unsigned char *)value)[i] =
            (unsigned char)strtol((char[]){text[2 * i], text[2 * i + 1], 0}, NULL, HEXADECIMAL);
    return true;
}

/* As in MPICH, any other type makes a stream that is no GPU's. */
static int bind_stream(MPI_Info info, gyre_bound_stream_t *bound)
{
    char text[MPI_MAX_INFO_VAL + 1];
    if (!get(info, "type", text) || strcmp(text, "cudaStream_t") != 0)
        return MPI_SUCCESS;
    if (!get(info, "value", text) || !decode(text, (void *)&bound->stream, sizeof(CUstream))) {
        gyre_warn("MPIX_Stream_create needs the cudaStream_t under the key \"value\", from MPIX_Info_set_hex");
        return MPI_ERR_INFO_VALUE;
    }
    bound->stream = bound->stream ? bound->stream : CU_STREAM_LEGACY;
    CUresult result =
        gyre_driver_open() ? gyre_cuda.cuStreamGetCtx(bound->stream, &bound->context) : CUDA_ERROR_NOT_INITIALIZED;
    if (result != CUDA_SUCCESS)
        gyre_warn(
            "MPIX_Stream_create cannot find the stream's context; for a default stream, call cudaSetDevice first");
    return result == CUDA_SUCCESS ? MPI_SUCCESS : MPI_ERR_INFO_VALUE;
}

int gyre_stream_handle_new(MPI_Info info, int *handle)
{
    gyre_bound_stream_t bound = {0};
    int error = info ? bind_stream(info, &bound) : MPI_ERR_INFO, index = 0;
    if (error)
        return error;
    GYRE_LOCK(&lock);
    while (index < entry_count && entries[index].used)
        index++;
    if (index == entry_count) {
        entry_t *more = realloc(entries, ((size_t)entry_count + 1) * sizeof *more);
        if (!more)
            return MPI_ERR_NO_MEM;
        entries = more;
        entry_count++;
    }
    entries[index] = (entry_t){true, bound};
    *handle = index + 1;
    return MPI_SUCCESS;
}

bool gyre_stream_handle_find(int handle, gyre_bound_stream_t *bound)
{
    GYRE_LOCK(&lock);
    bool found = handle > 0 && handle <= entry_count && entries[handle - 1].used;
    if (found)
        *bound = entries[handle - 1].bound;
    return found;
}

void gyre_stream_handle_free(int *handle)
{
    GYRE_LOCK(&lock);
    entries[*handle - 1].used = false;
    *handle = 0;
}

void gyre_stream_handles_close(void)
{
    free(entries);
    entries = NULL;
    entry_count = 0;
}

typedef struct {
    ompi_request_t super;
    gyre_job_t *job;
} enqueued_request_t;

static OBJ_CLASS_INSTANCE(enqueued_request_t, ompi_request_t, NULL, NULL);

void gyre_enqueued_request_free(MPI_Request *request)
{
    OMPI_REQUEST_FINI(*request);
    OBJ_RELEASE(*request);
    *request = MPI_REQUEST_NULL;
}

/* For MPI_Request_free, and for an MPI_Wait that has failed. */
static int free_request(ompi_request_t **request)
{
    int error = gyre_enqueue_no_wait(((enqueued_request_t *)*request)->job);
    if (!error)
        gyre_enqueued_request_free(request);
    return error;
}

/* To MPI_Wait and its like it looks as if it had failed, since only the stream can complete it. */
gyre_job_t **gyre_enqueued_request_new(MPI_Comm comm, MPI_Request *handle)
{
    enqueued_request_t *request = OBJ_NEW(enqueued_request_t);
    if (!request)
        return NULL;
    OMPI_REQUEST_INIT(&request->super, false);
    request->super.req_type = OMPI_REQUEST_PML;
    request->super.req_mpi_object.comm = comm;
    request->super.req_state = OMPI_REQUEST_ACTIVE;
    request->super.req_complete = REQUEST_COMPLETED;
    request->super.req_status = ompi_status_empty;
    request->super.req_status.MPI_ERROR = MPI_ERR_REQUEST;
    request->super.req_free = free_request;
    *handle = &request->super;
    return &request->job;
}

gyre_job_t *gyre_enqueued_request_job(MPI_Request request)
{
    return request && request->req_free == free_request ? ((enqueued_request_t *)request)->job : NULL;
}
