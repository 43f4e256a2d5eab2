/* Claims never add up to a whole GPU, whichever processes make them. */
#include "kernels/room.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SMS = 132, OFFERED = 131, GROWTH = 105, RACERS = 8 };

static gyre_device_t gpu = {.multiprocessors = SMS};

static int new_gpu(void **state)
{
    (void)state;
    gpu.mps = true;
    return getrandom(&gpu.uuid, sizeof gpu.uuid, 0) != sizeof gpu.uuid;
}

static int count_left(void)
{
    gyre_room_t rooms[SMS];
    int left = 0;
    for (int i = 0; i < SMS; i++) {
        gyre_room_claim(&rooms[i], &gpu);
        left += rooms[i].blocks;
    }
    for (int i = 0; i < SMS; i++)
        gyre_room_release(&rooms[i]);
    return left;
}

/* Each process claims all that it can, and stops. Returns the sum. */
static int claim_in_others(int count, pid_t *others)
{
    atomic_int *sum = mmap(NULL, sizeof *sum, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < count; i++) {
        if ((others[i] = fork()) == 0) {
            gyre_room_t room;
            gyre_room_claim(&room, &gpu);
            gyre_room_grow(&room, SMS);
            *sum += room.blocks;
            _exit(raise(SIGSTOP));
        }
        assert_true(others[i] > 0);
    }
    for (int i = 0; i < count; i++)
        waitpid(others[i], NULL, WUNTRACED);
    return *sum;
}

static void end_others(int count, const pid_t *others)
{
    for (int i = 0; i < count; i++) {
        kill(others[i], SIGKILL);
        waitpid(others[i], NULL, 0);
    }
}

static void growth_leaves_room_for_first_blocks(void **state)
{
    (void)state;
    gyre_room_t first, second;
    gyre_room_claim(&first, &gpu);
    assert_int_equal(gyre_room_left(&first), GROWTH);
    assert_int_equal(gyre_room_grow(&first, 100), 100);
    gyre_room_claim(&second, &gpu);
    assert_int_equal(gyre_room_left(&second), GROWTH - 100);
    assert_int_equal(gyre_room_grow(&second, 100), GROWTH - 100);
    assert_int_equal(count_left(), OFFERED - GROWTH - 2);
    gyre_room_shrink(&first);
    assert_int_equal(first.blocks, 1);
    assert_int_equal(count_left(), OFFERED - 1 - second.blocks);
    gyre_room_release(&first);
    gyre_room_release(&second);
    assert_int_equal(count_left(), OFFERED);
}

static void processes_share_it_until_they_are_killed(void **state)
{
    (void)state;
    for (int round = 0; round < 20; round++) {
        pid_t others[RACERS];
        int claimed = claim_in_others(RACERS, others), left = count_left();
        end_others(RACERS, others);
        assert_int_equal(claimed, GROWTH + RACERS);
        assert_int_equal(claimed + left, OFFERED);
    }
    assert_int_equal(count_left(), OFFERED);
}

static void without_mps_each_process_has_its_own(void **state)
{
    (void)state;
    pid_t other;
    gpu.mps = false;
    int claimed = claim_in_others(1, &other), left = count_left();
    end_others(1, &other);
    assert_int_equal(claimed, GROWTH + 1);
    assert_int_equal(left, OFFERED);
}

static void a_forked_child_keeps_no_released_claim(void **state)
{
    (void)state;
    pid_t child;
    gyre_room_t room;
    gyre_room_claim(&room, &gpu);
    int claimed = claim_in_others(1, &child);
    gyre_room_release(&room);
    int left = count_left();
    end_others(1, &child);
    assert_int_equal(claimed + left, OFFERED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(growth_leaves_room_for_first_blocks, new_gpu),
        cmocka_unit_test_setup(processes_share_it_until_they_are_killed, new_gpu),
        cmocka_unit_test_setup(without_mps_each_process_has_its_own, new_gpu),
        cmocka_unit_test_setup(a_forked_child_keeps_no_released_claim, new_gpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
