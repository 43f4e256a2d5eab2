/* MPI_THREAD_MULTIPLE, and other threads that use CUDA during a call. */
#include "tests/mpi/scenario/scenario.h"

#include <pthread.h>
#include <stdatomic.h>

enum { FLOATS = 30000, THREADS = 3 };

static pthread_t spawn(void *(*body)(void *), void *argument)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, body, argument) == 0, "cannot start a thread");
    return thread;
}

static void *sum_again_and_again(void *argument)
{
    MPI_Comm comm = *(MPI_Comm *)argument;
    test_use_gpu();
    sum_t kept = sum_create(comm, MEMORY_PLAIN, FLOATS);
    for (int round = 0; round < 18; round++) {
        sum_run(&kept, (form_t)(round % FORMS));
        sum_twice(comm, (memory_t)(round % MEMORY_KINDS), 1 + round * round * 100, (form_t)(round / MEMORY_KINDS));
    }
    sum_destroy(&kept);
    return NULL;
}

SCENARIO(a_communicator_per_thread, NEEDS_THREADS)
{
    MPI_Comm comms[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    for (int i = 0; i < THREADS; i++)
        threads[i] = spawn(sum_again_and_again, &comms[(i + test_rank) % THREADS]);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_free(&comms[i]);
}

enum { LIVES = 2 * FORMS };

static void *sum_and_free(void *argument)
{
    MPI_Comm *comms = argument;
    test_use_gpu();
    for (int life = 0; life < LIVES; life++) {
        sum_t sum = sum_create(comms[life], life < FORMS ? MEMORY_POOL : MEMORY_PLAIN, FLOATS);
        sum_run(&sum, BLOCKING);
        test_sleep(life % test_size == test_rank ? 80 : 0);
        sum_run(&sum, (form_t)(life % FORMS));
        sum_destroy(&sum);
        MPI_Comm_free(&comms[life]);
    }
    return NULL;
}

/* One rank is late, so that communicators are freed while other threads' calls listen for probes. They are all made
 * first, since Open MPI may finish one on another thread, and hands it over in a way that ThreadSanitizer cannot see.
 */
SCENARIO(threads_free_communicators, NEEDS_THREADS)
{
    MPI_Comm comms[THREADS][LIVES];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS * LIVES; i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i / LIVES][i % LIVES]);
    for (int i = 0; i < THREADS; i++)
        threads[i] = spawn(sum_and_free, comms[i]);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void *add_characters(void *argument)
{
    const buffer_t *buffer = argument;
    MPI_Allreduce(MPI_IN_PLACE, buffer->at, (int)buffer->bytes, MPI_CHAR, MPI_MAX, MPI_COMM_WORLD);
    CUcontext context;
    CUDA(cuCtxGetCurrent(&context));
    CHECK(!context, "the call left a context current on a thread that had none");
    return NULL;
}

/* As in PyTorch: the caller has no context, and nobody has waited for the input. */
SCENARIO(worker_without_a_context, NEEDS_THREADS)
{
    static char result[100000];
    buffer_t buffer = buffer_allocate(MEMORY_PLAIN, sizeof result);
    for (int round = 0; round < 4; round++) {
        CUDA(cuMemsetD8Async(buffer_address(&buffer), test_rank + round, buffer.bytes, NULL));
        pthread_join(spawn(add_characters, &buffer), NULL);
        buffer_read(&buffer, result);
        for (size_t i = 0; i < sizeof result; i++)
            CHECK(result[i] == test_size - 1 + round, "character %zu is %d in round %d", i, result[i], round);
    }
    buffer_free(&buffer);
}

static void *wait_for(void *request)
{
    MPI_Wait(request, MPI_STATUS_IGNORE);
    return NULL;
}

SCENARIO(another_thread_waits, NEEDS_THREADS)
{
    sum_t sum = sum_create(MPI_COMM_WORLD, MEMORY_PLAIN, FLOATS);
    call_t call = sum_call(&sum, NONBLOCKING);
    for (int round = 0; round < 5; round++) {
        sum_fill(&sum);
        MPI_Request request = call_issue(&call);
        pthread_t thread = spawn(wait_for, &request);
        sum_twice(MPI_COMM_WORLD, round % 2 ? MEMORY_HOST : MEMORY_POOL, FLOATS, BLOCKING);
        pthread_join(thread, NULL);
        sum_verify(&sum);
    }
    sum_destroy(&sum);
}

/* Each free waits for the kernels that are running. */
static void *allocate_and_free(void *stop)
{
    test_use_gpu();
    for (int round = 0; !atomic_load((atomic_bool *)stop); round++) {
        buffer_t buffer = buffer_allocate(round % 2 ? MEMORY_PLAIN : MEMORY_PINNED, 64 * TEST_KIB);
        buffer_free(&buffer);
        test_sleep(round % 2);
    }
    return NULL;
}

SCENARIO(another_thread_frees_memory, NEEDS_THREADS)
{
    atomic_bool stop = false;
    pthread_t thread = spawn(allocate_and_free, &stop);
    sum_t sum = sum_create(MPI_COMM_WORLD, MEMORY_PLAIN, FLOATS);
    for (size_t round = 0; round < scenario_size(60, 2000); round++)
        sum_run(&sum, BLOCKING);
    atomic_store(&stop, true);
    pthread_join(thread, NULL);
    sum_destroy(&sum);
}

typedef struct {
    unsigned stream_flags;
    pthread_barrier_t barrier;
} capture_t;

static void *capture_a_graph(void *argument)
{
    capture_t *capture = argument;
    test_use_gpu();
    buffer_t buffer = buffer_allocate(MEMORY_PLAIN, sizeof(int));
    CUstream stream;
    CUgraph graph;
    CUDA(cuStreamCreate(&stream, capture->stream_flags));
    CUDA(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CUDA(cuMemsetD32Async(buffer_address(&buffer), 0, 1, stream));
    pthread_barrier_wait(&capture->barrier);
    pthread_barrier_wait(&capture->barrier);
    CUDA(cuStreamEndCapture(stream, &graph));
    CUDA(cuGraphDestroy(graph));
    CUDA(cuStreamDestroy(stream));
    buffer_free(&buffer);
    return NULL;
}

/* An allocation or a look at the default stream would spoil the capture. Run first, it covers gyre's set-up too. */
SCENARIO(another_thread_captures, NEEDS_THREADS)
{
    for (int round = 0; round < 2; round++) {
        sum_t sums[] = {sum_create(MPI_COMM_WORLD, MEMORY_PLAIN, FLOATS),
                        sum_create(MPI_COMM_WORLD, MEMORY_POOL, FLOATS),
                        sum_create(MPI_COMM_WORLD, test_rank ? MEMORY_PLAIN : MEMORY_HOST, FLOATS)};
        for (int i = 0; i < TEST_LENGTH(sums); i++)
            sum_fill(&sums[i]);
        capture_t capture = {.stream_flags = round ? CU_STREAM_NON_BLOCKING : 0};
        pthread_barrier_init(&capture.barrier, NULL, 2);
        pthread_t thread = spawn(capture_a_graph, &capture);
        pthread_barrier_wait(&capture.barrier);
        for (int i = 0; i < FORMS * TEST_LENGTH(sums); i++) {
            call_t call = sum_call(&sums[i / FORMS], (form_t)(i % FORMS));
            call_complete(&call);
        }
        pthread_barrier_wait(&capture.barrier);
        pthread_join(thread, NULL);
        pthread_barrier_destroy(&capture.barrier);
        for (int i = 0; i < TEST_LENGTH(sums); i++) {
            sum_verify(&sums[i]);
            sum_destroy(&sums[i]);
        }
    }
}
