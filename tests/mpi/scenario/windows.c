/* Windows in device memory under contention, without the target's help, and when something goes wrong. */
#include "tests/mpi/scenario/scenario.h"

#include <pthread.h>
#include <stdio.h>

enum { WORDS = 1024, ROUNDS = 20, THREADS = 3 };

typedef struct {
    buffer_t memory, origin;
    MPI_Win win;
} window_t;

/* The window is zeroed, and each word of the origin holds the rank plus 1. */
static window_t window_create(memory_t kind)
{
    int words[WORDS] = {0};
    window_t window = {.memory = buffer_allocate(kind, sizeof words), .origin = buffer_allocate(kind, sizeof words)};
    buffer_write(&window.memory, words);
    for (int i = 0; i < WORDS; i++)
        words[i] = test_rank + 1;
    buffer_write(&window.origin, words);
    MPI_Win_create(window.memory.at, sizeof words, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &window.win);
    return window;
}

static void window_free(window_t *window)
{
    MPI_Win_free(&window->win);
    buffer_free(&window->memory);
    buffer_free(&window->origin);
}

static int word_at(const window_t *window, int index)
{
    int word = 0;
    buffer_t part = buffer_part(&window->memory, index * sizeof word, sizeof word);
    buffer_read(&part, &word);
    return word;
}

static void *draw_numbers(void *argument)
{
    const window_t *window = argument;
    for (int round = 0, last = -1, number; round < ROUNDS; round++, last = number) {
        MPI_Fetch_and_op(&(int){1}, &number, MPI_INT, 0, 0, MPI_SUM, window->win);
        MPI_Win_flush_local(0, window->win);
        MPI_Accumulate(&number, 1, MPI_INT, 0, 1, 1, MPI_INT, MPI_SUM, window->win);
        MPI_Win_flush(0, window->win);
        CHECK(number > last, "drew %d after %d", number, last);
    }
    return NULL;
}

SCENARIO(contended_window, NEEDS_THREADS)
{
    window_t window = window_create(MEMORY_PLAIN);
    pthread_t threads[THREADS];
    MPI_Win_lock_all(0, window.win);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, draw_numbers, &window);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    MPI_Win_unlock_all(window.win);
    for (int round = 0, count; round < ROUNDS; round++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window.win);
        MPI_Get(&count, 1, MPI_INT, 0, 2, 1, MPI_INT, window.win);
        MPI_Win_flush(0, window.win);
        count++;
        MPI_Put(&count, 1, MPI_INT, 0, 2, 1, MPI_INT, window.win);
        MPI_Win_unlock(0, window.win);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    int drawn = test_size * THREADS * ROUNDS;
    CHECK(test_rank > 0 || (word_at(&window, 0) == drawn && word_at(&window, 1) == drawn * (drawn - 1) / 2),
          "%d numbers were drawn, and their sum is %d", word_at(&window, 0), word_at(&window, 1));
    CHECK(test_rank > 0 || word_at(&window, 2) == test_size * ROUNDS, "counted to %d under the lock",
          word_at(&window, 2));
    window_free(&window);
}

/* More puts than may be outstanding. */
static void put_word_by_word(const window_t *window, int target)
{
    for (int i = 0; i < WORDS; i++)
        MPI_Put(window->origin.at + i * sizeof(int), 1, MPI_INT, target, i, 1, MPI_INT, window->win);
}

SCENARIO(puts_and_a_fence, NEEDS_GPU)
{
    window_t window = window_create(MEMORY_PLAIN);
    MPI_Win_fence(0, window.win);
    put_word_by_word(&window, (test_rank + test_size - 1) % test_size);
    MPI_Win_fence(0, window.win);
    for (int i = 0; i < WORDS; i += 31)
        CHECK(word_at(&window, i) == (test_rank + 1) % test_size + 1, "word %d is %d", i, word_at(&window, i));
    window_free(&window);
}

SCENARIO(target_outside_mpi, NEEDS_GPU)
{
    window_t window = window_create(MEMORY_PLAIN);
    MPI_Barrier(MPI_COMM_WORLD);
    if (test_rank == 1) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window.win);
        put_word_by_word(&window, 0);
        MPI_Win_unlock(0, window.win);
    }
    while (test_rank == 0 && word_at(&window, WORDS - 1) != 2)
        test_sleep(1);
    window_free(&window);
}

SCENARIO(late_for_a_fence, NEEDS_GPU)
{
    window_t window = window_create(MEMORY_PLAIN);
    if (test_rank == 1)
        test_sleep(1500);
    MPI_Win_fence(0, window.win);
    window_free(&window);
}

SCENARIO(wrong_one_sided_calls, NEEDS_GPU)
{
    window_t window = window_create(MEMORY_PLAIN);
    const char *origin = window.origin.at;
    MPI_Win win = window.win;
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    CHECK(MPI_Win_unlock(0, win) == MPI_ERR_RMA_SYNC && MPI_Win_complete(win) == MPI_ERR_RMA_SYNC, "ended no epoch");
    MPI_Win_lock_all(0, win);
    CHECK(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win) == MPI_ERR_RMA_SYNC, "locked twice");
    CHECK(MPI_Put(origin, 2, MPI_INT, 0, WORDS - 1, 2, MPI_INT, win) == MPI_ERR_RMA_RANGE, "put past the end");
    CHECK(MPI_Put(origin, 2, MPI_INT, 0, 0, 1, MPI_INT, win) == MPI_ERR_TRUNCATE, "put more than fits");
    CHECK(MPI_Fetch_and_op(origin, &(float){0}, MPI_FLOAT, 0, 0, MPI_BOR, win) == MPI_ERR_OP, "ORed floats");
    CHECK(MPI_Win_unlock_all(win) == MPI_SUCCESS, "the epoch did not end");
    window_free(&window);
}

/* Each access either arrives, or some rank hears of an error. */
SCENARIO(window_with_failing_cuda, NEEDS_GPU)
{
    window_t window = window_create(MEMORY_PLAIN);
    int next = (test_rank + 1) % test_size, expected = (test_rank + test_size - 1) % test_size + 1, errors = 0;
    MPI_Win_set_errhandler(window.win, MPI_ERRORS_RETURN);
    MPI_Win_fence(0, window.win);
    for (int round = 0; round < 3; round++) {
        int failed = 0;
        for (int i = 0; i <= round % 2; i++)
            failed |= round < 2 ? MPI_Put(window.origin.at, 1, MPI_INT, next, 2 * round + i, 1, MPI_INT, window.win)
                                : MPI_Accumulate(&(int){test_rank + 1}, 1, MPI_INT, next, 2 * round, 1, MPI_INT,
                                                 MPI_SUM, window.win);
        failed |= MPI_Win_fence(0, window.win);
        MPI_Allreduce(MPI_IN_PLACE, &failed, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
        CHECK(failed || word_at(&window, 2 * round) == expected, "round %d lost its data without an error", round);
        errors |= failed << round;
    }
    if (test_rank == 0)
        printf("rounds with errors: %d\n", errors);
    window_free(&window);
}

/* The last rank never touches CUDA, and may have no driver or no gyre. */
static void put_around(bool device_on_others)
{
    bool on_device = device_on_others && test_rank < test_size - 1;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    if (on_device)
        test_use_gpu();
    window_t window = window_create(on_device ? MEMORY_PLAIN : MEMORY_HOST);
    MPI_Win_fence(0, window.win);
    MPI_Put(window.origin.at, WORDS, MPI_INT, (test_rank + test_size - 1) % test_size, 0, WORDS, MPI_INT, window.win);
    MPI_Win_fence(0, window.win);
    CHECK(word_at(&window, WORDS - 1) == (test_rank + 1) % test_size + 1, "the put did not arrive");
    window_free(&window);
}

SCENARIO(window_in_host_memory, NEEDS_NO_GPU)
{
    put_around(false);
}

SCENARIO(window_beside_a_host_rank, NEEDS_NO_GPU)
{
    put_around(true);
}
