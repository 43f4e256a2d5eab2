/* Keep and share the reason why a measurement stopped. */
#include "contrib/bench/trouble.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

gyre_bench_trouble_t gyre_bench_trouble;

static char last_words[400];

void gyre_bench_note(gyre_bench_state_t state, const char *format, ...)
{
    if (gyre_bench_trouble.state != GYRE_BENCH_FINE)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(gyre_bench_trouble.reason, sizeof gyre_bench_trouble.reason, format, arguments);
    va_end(arguments);
    gyre_bench_trouble.state = state;
}

gyre_bench_trouble_t gyre_bench_clear(void)
{
    gyre_bench_trouble_t before = gyre_bench_trouble;
    gyre_bench_trouble = (gyre_bench_trouble_t){0};
    return before;
}

bool gyre_bench_agree(MPI_Comm comm)
{
    struct {
        int state, rank;
    } worst = {(int)gyre_bench_trouble.state, 0};
    MPI_Comm_rank(comm, &worst.rank);
    MPI_Allreduce(MPI_IN_PLACE, &worst, 1, MPI_2INT, MPI_MAXLOC, comm);
    if (worst.state != GYRE_BENCH_FINE)
        MPI_Bcast(&gyre_bench_trouble, sizeof gyre_bench_trouble, MPI_BYTE, worst.rank, comm);
    return worst.state == GYRE_BENCH_FINE;
}

bool gyre_bench_mpi_ok(int result, const char *what)
{
    if (result == MPI_SUCCESS)
        return true;
    char text[MPI_MAX_ERROR_STRING] = "";
    int length;
    MPI_Error_string(result, text, &length);
    return gyre_bench_fail("%s: %s", what, text);
}

static void give_up(int signal_number)
{
    (void)signal_number;
    ssize_t written = write(STDERR_FILENO, last_words, strlen(last_words));
    (void)written;
    _exit(EXIT_FAILURE);
}

void gyre_bench_watch(unsigned seconds, const char *what)
{
    alarm(0);
    if (seconds == 0)
        return;
    snprintf(last_words, sizeof last_words, "gyre-bench: %s took more than %u s (--timeout)\n", what, seconds);
    signal(SIGALRM, give_up);
    alarm(seconds);
}

void *gyre_bench_calloc(size_t count, size_t each)
{
    void *memory = calloc(count, each);
    if (!memory) {
        fputs("gyre-bench: out of host memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    return memory;
}
