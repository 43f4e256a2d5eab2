/* Ranks that die, ranks that are strangers, and who can reach gyre's shared memory. */
#include "tests/mpi/fault/fault.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { VICTIM = 1, NOBODY = 65534, MOST_DESCRIPTORS = 1024 };

static void die_after(long microseconds)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    struct itimerspec when = {.it_value = {microseconds / 1000000, microseconds % 1000000 * 1000 + 1}};
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 && timer_settime(timer, 0, &when, NULL) == 0,
          "cannot set a timer");
}

/* Until a call fails. The victim dies GYRE_TEST_LIFE microseconds after it starts its first. */
static void sum_for_ever(MPI_Comm comm)
{
    const char *life = getenv("GYRE_TEST_LIFE");
    drill_t drill = fault_drill(comm, ALLREDUCE, BLOCKING, 4 * LARGE, MEMORY_PLAIN);
    drill_prepare(&drill);
    scenario_meet();
    if (test_rank == VICTIM)
        die_after(life ? strtol(life, NULL, 10) : 0);
    while (call_try(&drill.call) == MPI_SUCCESS)
        continue;
}

SCENARIO(killed, NEEDS_GPU)
{
    sum_for_ever(fault_comm(COLD, "doomed"));
    for (;;)
        pause(); /* it is for mpirun to end the job */
}

/* Under a launcher that lets the others live. */
SCENARIO(outlive, NEEDS_GPU)
{
    sum_for_ever(fault_comm(WARM, "doomed"));
    CUDA(cuCtxSynchronize());
    fprintf(stderr, "rank %d got an error, and its GPU is idle\n", test_rank);
    _exit(EXIT_SUCCESS);
}

static void expect_closed_to_others(const char *path)
{
    struct stat about;
    CHECK(stat(path, &about) == 0 && (about.st_mode & (S_IRWXG | S_IRWXO)) == 0 && about.st_nlink == 0,
          "gyre's segment has a name, or rights for other users");
    pid_t child = fork();
    if (child == 0) /* only root can become someone else */
        _exit(geteuid() == 0 && setuid(NOBODY) == 0 && open(path, O_RDONLY) >= 0);
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0, "another user can open gyre's segment");
}

SCENARIO(private_segment, NEEDS_GPU)
{
    sum_twice(MPI_COMM_WORLD, MEMORY_PLAIN, LARGE, BLOCKING);
    int found = 0;
    for (int descriptor = 0; descriptor < MOST_DESCRIPTORS; descriptor++) {
        char path[64], target[256] = "";
        snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), descriptor);
        if (readlink(path, target, sizeof target - 1) > 0 && strcmp(target, "/memfd:gyre (deleted)") == 0) {
            expect_closed_to_others(path);
            found++;
        }
    }
    CHECK(found == 1, "this rank has %d segments open", found);
}

/* The last rank may lack gyre, so it passes host memory. */
SCENARIO(with_a_stranger, NEEDS_GPU)
{
    MPI_Comm comms[3] = {MPI_COMM_WORLD};
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[1]);
    MPI_Comm_split(MPI_COMM_WORLD, test_rank == test_size - 1, 0, &comms[2]);
    for (int i = 0; i < TEST_LENGTH(comms); i++)
        for (form_t form = BLOCKING; form < FORMS; form++)
            sum_twice(comms[i], test_rank == test_size - 1 ? MEMORY_HOST : MEMORY_PLAIN, LARGE, form);
    MPI_Comm_free(&comms[1]);
    MPI_Comm_free(&comms[2]);
}
