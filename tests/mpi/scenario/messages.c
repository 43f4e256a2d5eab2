/* Messages in device memory among threads, unlike peers, changing buffers and errors. */
#include "tests/mpi/scenario/scenario.h"
#include "tests/mpi/support/levels.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define NEXT ((test_rank + 1) % test_size)
#define LAST ((test_rank + test_size - 1) % test_size)

static void pass_round(const buffer_t *from, const buffer_t *to, size_t salt)
{
    floats_write(from, 1 + test_rank, salt);
    MPI_Sendrecv(from->at, floats_in(from), MPI_FLOAT, NEXT, 0, to->at, floats_in(to), MPI_FLOAT, LAST, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    floats_expect(to, 1 + LAST, salt);
}

/* A message of n bytes starts at float n mod 7 of its sender's pattern, so that any thread can check it. */
enum { THREADS = 4, THREAD_ROUNDS = 30, SHARED_TAG = THREADS, MOST_BYTES = 80000, SALTS = 7 };

static int length_in(int round, int thread)
{
    static const int lengths[] = {61, 8, 64, 61, 3000, 400, MOST_BYTES};
    return lengths[(round + thread) % TEST_LENGTH(lengths)];
}

static int check_arrival(const buffer_t *buffer, const MPI_Status *status)
{
    int bytes;
    MPI_Get_count(status, MPI_BYTE, &bytes);
    buffer_t floats = buffer_part(buffer, 0, bytes / sizeof(float) * sizeof(float));
    floats_expect(&floats, 1 + status->MPI_SOURCE, bytes % SALTS);
    return bytes;
}

static void receive_shared(const buffer_t *to, bool polls)
{
    MPI_Message handle;
    MPI_Status status;
    int bytes, found = 0;
    while (polls && !found)
        MPI_Improbe(MPI_ANY_SOURCE, SHARED_TAG, MPI_COMM_WORLD, &found, &handle, &status);
    if (!polls)
        MPI_Mprobe(MPI_ANY_SOURCE, SHARED_TAG, MPI_COMM_WORLD, &handle, &status);
    MPI_Get_count(&status, MPI_BYTE, &bytes);
    MPI_Mrecv(to->at, bytes, MPI_BYTE, &handle, &status);
    CHECK(check_arrival(to, &status) == bytes, "the probe gave another length");
}

static void *exchange_on_a_thread(void *number)
{
    int thread = *(int *)number;
    MPI_Request requests[2 * THREAD_ROUNDS];
    MPI_Status status;
    test_use_gpu();
    buffer_t sources[2], targets[2];
    for (int i = 0; i < 2; i++) {
        sources[i] = buffer_allocate(i ? MEMORY_HOST : MEMORY_PLAIN, MOST_BYTES + SALTS * sizeof(float));
        targets[i] = buffer_allocate(sources[i].kind, MOST_BYTES);
        floats_write(&sources[i], 1 + test_rank, 0);
    }
    for (int round = 0; round < THREAD_ROUNDS; round++) {
        int bytes = length_in(round, thread);
        const char *from = sources[round % 3 == 0].at + bytes % SALTS * sizeof(float);
        const buffer_t *to = &targets[round % 4 == 0];
        MPI_Isend(from, bytes, MPI_BYTE, NEXT, thread, MPI_COMM_WORLD, &requests[round]);
        MPI_Isend(from, bytes, MPI_BYTE, round % 2 ? NEXT : LAST, SHARED_TAG, MPI_COMM_WORLD,
                  &requests[THREAD_ROUNDS + round]);
        receive_shared(to, thread % 2);
        if (round % 2)
            MPI_Probe(LAST, thread, MPI_COMM_WORLD, &status);
        MPI_Recv(to->at, MOST_BYTES, MPI_BYTE, LAST, thread, MPI_COMM_WORLD, &status);
        CHECK(check_arrival(to, &status) == bytes, "message %d of thread %d was overtaken", round, thread);
    }
    MPI_Waitall(2 * THREAD_ROUNDS, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < 2; i++) {
        buffer_free(&sources[i]);
        buffer_free(&targets[i]);
    }
    return NULL;
}

SCENARIO(messages_and_probes_on_threads, NEEDS_THREADS)
{
    pthread_t threads[THREADS];
    int numbers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        numbers[i] = i;
        CHECK(pthread_create(&threads[i], NULL, exchange_on_a_thread, &numbers[i]) == 0, "no thread");
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

/* Only rank 0 calls CUDA. The others answer each of its messages. */
SCENARIO(messages_with_plain_peers, NEEDS_NO_GPU)
{
    static const int lengths[] = {8, 61, 4000, 1200000};
    if (test_rank == 0)
        test_use_gpu();
    buffer_t buffer = buffer_allocate(test_rank == 0 ? MEMORY_PLAIN : MEMORY_HOST, 2 * TEST_MIB);
    for (int i = 0; i < 4 * TEST_LENGTH(lengths) * (test_size - 1); i++) {
        int peer = 1 + i / 4 / TEST_LENGTH(lengths), bytes = lengths[i / 4 % TEST_LENGTH(lengths)], probed;
        MPI_Status status;
        if (test_rank == (i % 2 ? peer : 0)) {
            floats_write(&buffer, 1 + test_rank, bytes % SALTS);
            (i & 2 ? MPI_Ssend : MPI_Send)(buffer.at, bytes, MPI_BYTE, peer - test_rank, i, MPI_COMM_WORLD);
        } else if (test_rank == 0 || test_rank == peer) {
            MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
            MPI_Get_count(&status, MPI_BYTE, &probed);
            MPI_Recv(buffer.at, (int)buffer.bytes, MPI_BYTE, peer - test_rank, i, MPI_COMM_WORLD, &status);
            CHECK(probed == bytes && check_arrival(&buffer, &status) == bytes, "%d bytes, not %d", probed, bytes);
        }
    }
    buffer_free(&buffer);
}

/* An address comes back with other memory, of which a peer may still map the old. */
SCENARIO(messages_from_new_buffers, NEEDS_GPU)
{
    for (size_t round = 0; round < 12; round++) {
        size_t bytes = round % 3 ? 3 * TEST_MIB : (1 + round) * 4096;
        buffer_t from = buffer_allocate(MEMORY_PLAIN, bytes), to = buffer_allocate(MEMORY_PLAIN, 4096);
        buffer_t part = buffer_part(&from, bytes - to.bytes, to.bytes);
        for (size_t use = 0; use < 4; use++)
            pass_round(&part, &to, 4 * round + use);
        buffer_free(&from);
        buffer_free(&to);
    }
}

/* Rank 1 is out of descriptors at the first message, and no longer at the second. Rank 0 sees both answers at once. */
SCENARIO(sender_cannot_be_opened, NEEDS_GPU)
{
    enum { DESCRIPTORS = 256 };
    buffer_t buffers[] = {buffer_allocate(MEMORY_PLAIN, TEST_MIB), buffer_allocate(MEMORY_PLAIN, TEST_MIB)};
    MPI_Request requests[2];
    int held[DESCRIPTORS], count = 0, found;
    struct rlimit limit;
    scenario_meet();
    for (int i = 0; i < 2; i++) {
        floats_write(&buffers[i], 1 + test_rank, i);
        if (test_rank == 0)
            MPI_Isend(buffers[i].at, floats_in(&buffers[i]), MPI_FLOAT, 1, i, MPI_COMM_WORLD, &requests[i]);
    }
    if (test_rank == 0) {
        test_sleep(300);
    } else {
        MPI_Probe(0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Irecv(buffers[0].at, floats_in(&buffers[0]), MPI_FLOAT, 0, 0, MPI_COMM_WORLD, &requests[0]);
        getrlimit(RLIMIT_NOFILE, &limit);
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTORS, limit.rlim_max});
        while (count < DESCRIPTORS && (held[count] = dup(STDERR_FILENO)) >= 0)
            count++;
        MPI_Request_get_status(requests[0], &found, MPI_STATUS_IGNORE);
        while (count > 0)
            close(held[--count]);
        setrlimit(RLIMIT_NOFILE, &limit);
        MPI_Irecv(buffers[1].at, floats_in(&buffers[1]), MPI_FLOAT, 0, 1, MPI_COMM_WORLD, &requests[1]);
    }
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < 2; i++)
        floats_expect(&buffers[i], 1, i);
    pass_round(&buffers[0], &buffers[1], 2);
    buffer_free(&buffers[0]);
    buffer_free(&buffers[1]);
}

/* MPI_Startall drops what its requests return, so the wait must have the error, and the others must start. */
SCENARIO(persistent_send_overruns, NEEDS_GPU)
{
    buffer_t from = buffer_allocate(MEMORY_PLAIN, 4096), to = buffer_allocate(MEMORY_PLAIN, 4096);
    MPI_Comm comm;
    MPI_Request requests[3];
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    floats_write(&from, 1 + test_rank, 0);
    MPI_Send_init(from.at, floats_in(&from) + 1, MPI_FLOAT, NEXT, 0, comm, &requests[0]);
    MPI_Send_init(from.at, floats_in(&from), MPI_FLOAT, NEXT, 1, comm, &requests[1]);
    MPI_Recv_init(to.at, floats_in(&to), MPI_FLOAT, LAST, 1, comm, &requests[2]);
    MPI_Startall(3, requests);
    for (int i = 0; i < 3; i++) {
        int error = MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        CHECK(error == (i ? MPI_SUCCESS : MPI_ERR_BUFFER), "request %d gave error %d", i, error);
        if (requests[i] != MPI_REQUEST_NULL)
            MPI_Request_free(&requests[i]);
    }
    floats_expect(&to, 1 + LAST, 0);
    MPI_Comm_free(&comm);
    buffer_free(&from);
    buffer_free(&to);
}

SCENARIO(freed_receive_is_truncated, NEEDS_GPU)
{
    buffer_t buffer = buffer_allocate(MEMORY_PLAIN, 4096);
    MPI_Request request;
    MPI_Irecv(buffer.at, 100, MPI_BYTE, 0, 0, MPI_COMM_SELF, &request);
    MPI_Request_free(&request);
    MPI_Ssend(buffer.at + 100, 200, MPI_BYTE, 0, 0, MPI_COMM_SELF);
    test_fail("the error went unnoticed");
}

/* A probed, a truncated and a cancelled one, each with a type of its own. */
static void use_and_drop(MPI_Comm comm, const buffer_t *from, const buffer_t *to, int round)
{
    MPI_Request request;
    MPI_Datatype type;
    MPI_Type_vector(20, 1, 2, MPI_FLOAT, &type);
    MPI_Type_commit(&type);
    MPI_Isend(from->at, 2, type, NEXT, 0, comm, &request);
    MPI_Probe(LAST, 0, comm, MPI_STATUS_IGNORE);
    int error = MPI_Recv(to->at, 1 + round % 2, type, LAST, 0, comm, MPI_STATUS_IGNORE);
    CHECK(error == (round % 2 ? MPI_SUCCESS : MPI_ERR_TRUNCATE), "the receive gave error %d", error);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Irecv(to->at, 1, type, LAST, 1, comm, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Type_free(&type);
}

/* Now and then the heap takes one step of 70 KB, at any time. A leak grows in each of the periods. */
SCENARIO(messages_leak_nothing, NEEDS_GPU)
{
    enum { WARM_UP = 100, PERIODS = 2, SLACK_BYTES = 64 << 10 };
    buffer_t from = buffer_allocate(MEMORY_PLAIN, 4096);
    buffer_t targets[] = {buffer_allocate(MEMORY_PLAIN, 4096), buffer_allocate(MEMORY_HOST, 4096)};
    MPI_Comm comm;
    levels_t levels[1 + PERIODS];
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    for (int period = 0; period <= PERIODS; period++) {
        for (int round = 0; round < (period ? (int)scenario_size(1000, 100000) : WARM_UP); round++)
            use_and_drop(comm, &from, &targets[round % 3 == 0], round);
        levels[period] = levels_read();
    }
    levels_t before = levels[0], after = levels[PERIODS];
    long first = levels[1].heap - before.heap, second = after.heap - levels[1].heap;
    CHECK((first < SLACK_BYTES || second < SLACK_BYTES) && after.descriptors <= before.descriptors &&
              after.mappings <= before.mappings,
          "it grew by %ld and then %ld bytes, %ld descriptors and %ld mappings", first, second,
          after.descriptors - before.descriptors, after.mappings - before.mappings);
    MPI_Comm_free(&comm);
    buffer_free(&from);
    buffer_free(&targets[0]);
    buffer_free(&targets[1]);
}

#if OMPI_MAJOR_VERSION >= 5
SCENARIO(partitioned_messages, NEEDS_GPU)
{
    enum { PARTS = 5 };
    static const int lengths[] = {3, 1000, 140000};
    for (int i = 0; i < 3 * TEST_LENGTH(lengths); i++) {
        int floats = lengths[i / 3];
        buffer_t from = buffer_allocate(i % 3 == 1 ? MEMORY_HOST : MEMORY_PLAIN, sizeof(float) * PARTS * floats);
        buffer_t to = buffer_allocate(i % 3 == 2 ? MEMORY_HOST : MEMORY_POOL, from.bytes);
        MPI_Request requests[2];
        MPI_Psend_init(from.at, PARTS, floats, MPI_FLOAT, NEXT, i, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[0]);
        MPI_Precv_init(to.at, PARTS, floats, MPI_FLOAT, LAST, i, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[1]);
        for (int round = 0; round < 2; round++) {
            floats_write(&from, 1 + test_rank, i + round);
            MPI_Startall(2, requests);
            for (int part = PARTS - 1; part >= 0; part--)
                MPI_Pready(part, requests[0]);
            MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
            floats_expect(&to, 1 + LAST, i + round);
        }
        MPI_Request_free(&requests[0]);
        MPI_Request_free(&requests[1]);
        buffer_free(&from);
        buffer_free(&to);
    }
}
#endif

/* Longer than an eager fragment. */
SCENARIO(buffered_sends_restart, NEEDS_GPU)
{
    enum { BYTES = 80000, ATTACHED = 8 * BYTES };
    void *attached = test_allocate(ATTACHED);
    MPI_Buffer_attach(attached, ATTACHED);
    for (memory_t kind = MEMORY_HOST; kind <= MEMORY_PLAIN; kind++) {
        buffer_t from = buffer_allocate(kind, BYTES), to = buffer_allocate(kind, BYTES);
        MPI_Request request;
        MPI_Bsend_init(from.at, floats_in(&from), MPI_FLOAT, NEXT, 0, MPI_COMM_WORLD, &request);
        for (size_t salt = 0; salt < 3; salt++) {
            floats_write(&from, 1 + test_rank, salt);
            MPI_Start(&request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            MPI_Recv(to.at, floats_in(&to), MPI_FLOAT, LAST, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            floats_expect(&to, 1 + LAST, salt);
            scenario_meet();
        }
        MPI_Request_free(&request);
        buffer_free(&from);
        buffer_free(&to);
    }
    MPI_Buffer_detach((void *)&attached, &(int){0});
    free(attached);
}
