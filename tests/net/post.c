/* A courier made of MPI_Isend and MPI_Irecv, which counts its letters. */
#include "tests/net/rig.h"

#include <stdlib.h>

struct gyre_letter {
    MPI_Request request;
    bool incoming;
};

struct letter_counts letters;

static MPI_Request *new_letter(int tag, bool incoming, gyre_letter_t **letter)
{
    CHECK(tag >= GYRE_NET_FIRST_TAG && tag < GYRE_COURIER_TAGS, "tag %d is not the network's", tag);
    *letter = test_allocate(sizeof **letter);
    (*letter)->incoming = incoming;
    letters.in_flight++;
    return &(*letter)->request;
}

static void end_letter(gyre_letter_t **letter)
{
    letters.in_flight--;
    free(*letter);
    *letter = NULL;
}

/* Every third send is synchronous, since MPI does not promise that a small letter leaves before it is asked for. */
static gyre_status_t send(gyre_courier_t *courier, int peer, int tag, const void *data, size_t bytes,
                          gyre_letter_t **letter)
{
    bool eager = letters.sent++ % 3 != 0;
    (eager ? MPI_Isend : MPI_Issend)(data, (int)bytes, MPI_BYTE, peer, tag, ((post_t *)courier)->comm,
                                     new_letter(tag, false, letter));
    return GYRE_OK;
}

static gyre_status_t receive(gyre_courier_t *courier, int peer, int tag, void *data, size_t bytes,
                             gyre_letter_t **letter)
{
    MPI_Irecv(data, (int)bytes, MPI_BYTE, peer, tag, ((post_t *)courier)->comm, new_letter(tag, true, letter));
    return GYRE_OK;
}

static gyre_status_t test(gyre_letter_t **letter)
{
    if (!*letter)
        return GYRE_OK;
    int done = 0;
    MPI_Test(&(*letter)->request, &done, MPI_STATUS_IGNORE);
    if (!done)
        return GYRE_PENDING;
    letters.received += (*letter)->incoming;
    end_letter(letter);
    return GYRE_OK;
}

static void cancel(gyre_letter_t **letter)
{
    MPI_Cancel(&(*letter)->request);
    MPI_Request_free(&(*letter)->request);
    end_letter(letter);
}

static uint64_t process(gyre_courier_t *courier, int peer)
{
    (void)courier;
    return (uint64_t)peer;
}

static const char *host(gyre_courier_t *courier, int peer)
{
    (void)courier, (void)peer;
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
