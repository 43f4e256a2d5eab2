/* A thread that is held inside the emulated driver must not hold up calls on another communicator. */
#include "tests/mpi/scenario/scenario.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>

enum { FLOATS = 30000, TAG = 1 };

static sem_t stopped, resumed;
static const char *held_in; /* NULL once the thread has ended */

static void hold(const char *function)
{
    if (!strstr(function, "Alloc") && !strstr(function, "HostRegister") && !strstr(function, "IpcOpen"))
        return;
    held_in = function;
    sem_post(&stopped);
    sem_wait(&resumed);
}

/* A new communicator's first calls, which need new mappings and the process's first scratch. */
static void *make_first_calls(void *sums)
{
    void (*observe)(void (*)(const char *)) = gyre_driver_symbol("gyre_emu_observe_thread");
    CHECK(observe, "this scenario needs the emulator");
    test_use_gpu();
    observe(test_rank == 0 ? hold : NULL);
    for (int i = 0; i < 4; i++)
        sum_run((sum_t *)sums + i % 2, BLOCKING);
    observe(NULL);
    held_in = NULL;
    sem_post(&stopped);
    return NULL;
}

/* Rank 0 finds out, and tells the others. */
static bool is_held_again(void)
{
    int held = 0;
    if (test_rank > 0) {
        MPI_Recv(&held, 1, MPI_INT, 0, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        return held;
    }
    sem_wait(&stopped);
    held = held_in != NULL;
    if (held)
        test_doing("a warm sum while another thread is in %s", held_in);
    for (int rank = 1; rank < test_size; rank++)
        MPI_Send(&held, 1, MPI_INT, rank, TAG, MPI_COMM_WORLD);
    return held;
}

SCENARIO(another_thread_allocates, NEEDS_THREADS)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    sum_t warm = sum_create(MPI_COMM_WORLD, MEMORY_PLAIN, FLOATS);
    sum_t cold[] = {sum_create(comm, MEMORY_PLAIN, FLOATS), sum_create(comm, MEMORY_POOL, FLOATS)};
    sum_run(&warm, BLOCKING);
    sum_run(&warm, BLOCKING);

    pthread_t thread;
    sem_init(&stopped, 0, 0);
    sem_init(&resumed, 0, 0);
    CHECK(pthread_create(&thread, NULL, make_first_calls, cold) == 0, "cannot start a thread");
    while (is_held_again()) {
        sum_run(&warm, BLOCKING);
        if (test_rank == 0)
            printf("a sum ended while a thread was in %s\n", held_in);
        sem_post(&resumed);
    }
    pthread_join(thread, NULL);
    sum_destroy(&warm);
    sum_destroy(&cold[0]);
    sum_destroy(&cold[1]);
    MPI_Comm_free(&comm);
}
