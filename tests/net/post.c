/* An OOB made of MPI_Isend and MPI_Irecv, which counts its requests. */
#include "tests/net/rig.h"

#include <stdlib.h>

struct gyre_oob_request {
    MPI_Request request;
    bool incoming;
};

struct request_counts requests;

static MPI_Request *new_request(int tag, bool incoming, gyre_oob_request_t **request)
{
    CHECK(tag >= GYRE_NET_FIRST_TAG && tag < GYRE_OOB_TAGS, "tag %d is not the network's", tag);
    *request = test_allocate(sizeof **request);
    (*request)->incoming = incoming;
    requests.in_flight++;
    return &(*request)->request;
}

static void end_request(gyre_oob_request_t **request)
{
    requests.in_flight--;
    free(*request);
    *request = NULL;
}

/* Every third send is synchronous, since MPI does not promise that a small message leaves before it is asked for. */
static gyre_status_t send(gyre_oob_t *oob, int peer, int tag, const void *data, size_t bytes,
                          gyre_oob_request_t **request)
{
    bool eager = requests.sent++ % 3 != 0;
    (eager ? MPI_Isend : MPI_Issend)(data, (int)bytes, MPI_BYTE, peer, tag, ((post_t *)oob)->comm,
                                     new_request(tag, false, request));
    return GYRE_OK;
}

static gyre_status_t receive(gyre_oob_t *oob, int peer, int tag, void *data, size_t bytes, gyre_oob_request_t **request)
{
    MPI_Irecv(data, (int)bytes, MPI_BYTE, peer, tag, ((post_t *)oob)->comm, new_request(tag, true, request));
    return GYRE_OK;
}

static gyre_status_t test(gyre_oob_request_t **request)
{
    if (!*request)
        return GYRE_OK;
    int done = 0;
    MPI_Test(&(*request)->request, &done, MPI_STATUS_IGNORE);
    if (!done)
        return GYRE_PENDING;
    requests.received += (*request)->incoming;
    end_request(request);
    return GYRE_OK;
}

static void cancel(gyre_oob_request_t **request)
{
    MPI_Cancel(&(*request)->request);
    MPI_Request_free(&(*request)->request);
    end_request(request);
}

static uint64_t process(gyre_oob_t *oob, int peer)
{
    (void)oob;
    return (uint64_t)peer;
}

static const char *host(gyre_oob_t *oob, int peer)
{
    (void)oob, (void)peer;
    return "localhost";
}

void post_init(post_t *post, MPI_Comm comm)
{
    *post = (post_t){{.rank = test_rank,
                      .size = test_size,
                      .send = send,
                      .receive = receive,
                      .test = test,
                      .cancel = cancel,
                      .process = process,
                      .host = host},
                     comm};
}
