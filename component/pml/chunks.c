/* Both ends of a pipeline through a ring of host memory. */
#include "component/pml/chunks.h"

#include "base/log.h"
#include "base/stats.h"

bool gyre_pml_reap(ompi_request_t **request, int *error, size_t *bytes)
{
    if (!*request)
        return true;
    if (!REQUEST_COMPLETE(*request))
        return false;
    atomic_thread_fence(memory_order_acquire);
    *error = *error ? *error : (*request)->req_status.MPI_ERROR;
    if (bytes)
        *bytes = (*request)->req_status._ucount;
    ompi_request_free(request);
    *request = NULL;
    return true;
}

/* How much of a chunk lies below `end`. */
static size_t length_of(size_t chunk, size_t end)
{
    return gyre_min(end - gyre_min(chunk * GYRE_CHUNK_BYTES, end), GYRE_CHUNK_BYTES);
}

static size_t place_of(size_t chunk)
{
    return chunk % GYRE_CHUNKS_IN_FLIGHT * GYRE_CHUNK_BYTES;
}

/* The other end would wait for ever. */
static void insist(const gyre_chunks_t *chunks, bool succeeded)
{
    if (succeeded)
        return;
    gyre_warn("a message cannot go through host memory, for lack of it or because the PML failed, so the job ends");
    ompi_mpi_abort(chunks->comm, MPI_ERR_OTHER);
}

static void open_ring(gyre_chunks_t *chunks)
{
    size_t bytes = gyre_min(chunks->bytes, (size_t)GYRE_CHUNKS_IN_FLIGHT * GYRE_CHUNK_BYTES);
    if (chunks->ring.memory)
        return;
    insist(chunks, gyre_host_buffer_take(&chunks->ring, chunks->device, bytes));
    if (!chunks->error && !gyre_layout_list(chunks->buffer->first.layout))
        chunks->error = MPI_ERR_NO_MEM;
}

static void start_copy(gyre_chunks_t *chunks, size_t bytes, bool inward, gyre_copy_list_t *due)
{
    chunks->copy = gyre_copy_with_host(chunks->buffer, chunks->device, chunks->copied * GYRE_CHUNK_BYTES, bytes,
                                       &chunks->ring, place_of(chunks->copied), inward);
    gyre_copy_queue(due, &chunks->copy);
    chunks->copying = true;
}

/* False while a copy is under way. */
static bool end_copy(gyre_chunks_t *chunks)
{
    gyre_status_t status = chunks->copying ? gyre_copy_test(&chunks->copy) : GYRE_OK;
    if (status == GYRE_PENDING)
        return false;
    chunks->error = status == GYRE_OK ? chunks->error : MPI_ERR_OTHER;
    chunks->copied += chunks->copying;
    chunks->copying = false;
    return true;
}

bool gyre_chunks_send(gyre_chunks_t *chunks, gyre_copy_list_t *due)
{
    size_t count = gyre_divide_up(chunks->bytes, GYRE_CHUNK_BYTES);
    open_ring(chunks);
    if (!end_copy(chunks))
        return false;
    if (chunks->posted < chunks->copied) {
        size_t chunk = chunks->posted++, bytes = chunks->error ? 0 : length_of(chunk, chunks->bytes);
        bool waits = chunks->synchronous && chunk + 1 == count;
        gyre_stats.pml += bytes;
        insist(chunks,
               gyre_pml.pml_isend(chunks->ring.memory + place_of(chunk), bytes, MPI_BYTE, chunks->peer, chunks->tag,
                                  waits ? MCA_PML_BASE_SEND_SYNCHRONOUS : MCA_PML_BASE_SEND_STANDARD, chunks->comm,
                                  &chunks->requests[chunk % GYRE_CHUNKS_IN_FLIGHT]) == OMPI_SUCCESS);
    }
    if (chunks->copied < count) {
        if (!gyre_pml_reap(&chunks->requests[chunks->copied % GYRE_CHUNKS_IN_FLIGHT], &chunks->error, NULL))
            return false;
        if (chunks->error)
            chunks->copied++;
        else
            start_copy(chunks, length_of(chunks->copied, chunks->bytes), false, due);
        return false;
    }
    for (int i = 0; i < GYRE_CHUNKS_IN_FLIGHT; i++)
        if (!gyre_pml_reap(&chunks->requests[i], &chunks->error, NULL))
            return false;
    gyre_host_buffer_give_back(&chunks->ring);
    return true;
}

/* Host memory without gaps needs no ring. */
static bool lands_in_place(const gyre_chunks_t *chunks, size_t chunk)
{
    return !chunks->device && !chunks->buffer->derived &&
           length_of(chunk, chunks->kept) == length_of(chunk, chunks->bytes);
}

static void post_receive(gyre_chunks_t *chunks, size_t chunk)
{
    char *place = (char *)(uintptr_t)chunks->buffer->first.address + chunk * GYRE_CHUNK_BYTES;
    if (!lands_in_place(chunks, chunk)) {
        open_ring(chunks);
        place = chunks->ring.memory + place_of(chunk);
    }
    insist(chunks, gyre_pml.pml_irecv(place, length_of(chunk, chunks->bytes), MPI_BYTE, chunks->peer, chunks->tag,
                                      chunks->comm, &chunks->requests[chunk % GYRE_CHUNKS_IN_FLIGHT]) == OMPI_SUCCESS);
}

bool gyre_chunks_receive(gyre_chunks_t *chunks, gyre_copy_list_t *due)
{
    size_t count = gyre_divide_up(chunks->bytes, GYRE_CHUNK_BYTES), arrived = 0;
    while (end_copy(chunks)) {
        size_t chunk = chunks->copied;
        if (chunk == count) {
            gyre_host_buffer_give_back(&chunks->ring);
            return true;
        }
        while (chunks->posted < gyre_min(count, chunk + GYRE_CHUNKS_IN_FLIGHT))
            post_receive(chunks, chunks->posted++);
        if (!gyre_pml_reap(&chunks->requests[chunk % GYRE_CHUNKS_IN_FLIGHT], &chunks->error, &arrived))
            return false;
        if (!arrived && !chunks->error) {
            gyre_warn("a message from rank %d is lost, since that rank could not read its buffer", chunks->peer);
            chunks->error = MPI_ERR_OTHER;
        }
        if (chunks->error || lands_in_place(chunks, chunk) || !length_of(chunk, chunks->kept))
            chunks->copied++;
        else
            start_copy(chunks, length_of(chunk, chunks->kept), true, due);
    }
    return false;
}
