/* Known calls, for the summary, the timeline, NVTX, Prometheus and MPI_T to show. Runs the parts that are named. */
#include "tests/mpi/support/buffer.h"
#include "tests/mpi/support/harness.h"

#include <stdio.h>
#include <string.h>

enum { LARGE = 256 << 10, SUMS = 3, LATE_MS = 600 };

/* tests/cases/insight.py has it too. */
#define AWKWARD_NAME "a\"b\\c\nd\033[2J\t%s\xc3\xa9\xff\xe2\x82"

static buffer_t input, output;

static void sum(MPI_Comm comm, void *from, void *to, int bytes)
{
    MPI_Allreduce(from, to, bytes / (int)sizeof(int), MPI_INT, MPI_SUM, comm);
}

static void sum_on_device(MPI_Comm comm)
{
    if (!input.at) {
        test_use_gpu();
        input = buffer_allocate(MEMORY_PLAIN, LARGE);
        output = buffer_allocate(MEMORY_PLAIN, LARGE);
    }
    sum(comm, input.at, output.at, LARGE);
}

static void sum_on_host(MPI_Comm comm)
{
    int value = 0;
    sum(comm, MPI_IN_PLACE, &value, sizeof value);
}

static void sums(void)
{
    for (int i = 0; i < SUMS; i++)
        sum_on_device(MPI_COMM_WORLD);
}

static void host(void)
{
    sum_on_host(MPI_COMM_WORLD);
}

static void many(void)
{
    for (int i = 0; i < 2000; i++)
        sum_on_host(MPI_COMM_SELF);
}

static void gather(void)
{
    MPI_Gather(input.at, 1000, MPI_BYTE, output.at, 1000, MPI_BYTE, 0, MPI_COMM_WORLD);
}

/* World rank 1 is the culprit, under another number on this communicator. */
static void fallback(void)
{
    static char memory[LARGE];
    MPI_Comm reversed;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -test_rank, &reversed);
    MPI_Bcast(test_rank == 1 ? memory : output.at, LARGE, MPI_BYTE, 0, reversed);
    MPI_Comm_free(&reversed);
}

static void requests(void)
{
    MPI_Request pending[2];
    MPI_Ibcast(input.at, LARGE, MPI_BYTE, 0, MPI_COMM_WORLD, &pending[0]);
    MPI_Ibcast(output.at, LARGE, MPI_BYTE, 0, MPI_COMM_WORLD, &pending[1]);
    MPI_Waitall(2, pending, MPI_STATUSES_IGNORE);
}

static void awkward(void)
{
    MPI_Comm_set_name(MPI_COMM_WORLD, AWKWARD_NAME);
}

static void overrun(void)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    CHECK(MPI_Bcast(input.at, 64 * LARGE, MPI_BYTE, 0, MPI_COMM_WORLD) != MPI_SUCCESS, "an overrun passed");
}

/* Rank 3 keeps rank 2 waiting. Ranks 0 and 1 make no call meanwhile, so of all ranks they wait least. */
static void be_late(void (*call)(MPI_Comm comm))
{
    MPI_Comm pair;
    MPI_Comm_split(MPI_COMM_WORLD, test_rank / 2, 0, &pair);
    for (int i = 0; test_rank / 2 == 1 && i < 5; i++) {
        if (test_rank == 3)
            test_sleep(LATE_MS);
        call(pair);
    }
    MPI_Comm_free(&pair);
}

static void late_on_device(void)
{
    be_late(sum_on_device);
}

static void late_on_host(void)
{
    be_late(sum_on_host);
}

static int clean_up(MPI_Comm self, int keyval, void *value, void *state)
{
    (void)self;
    (void)value;
    (void)state;
    int nothing = 0;
    MPI_Scan(MPI_IN_PLACE, &nothing, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return MPI_Comm_free_keyval(&keyval);
}

/* As PETSc and HDF5 do. */
static void call_in_finalize(void)
{
    int keyval;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, clean_up, &keyval, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, keyval, NULL);
}

static void abandon(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static MPI_T_pvar_handle watch(MPI_T_pvar_session session, const char *name, int class)
{
    int index, count;
    MPI_T_pvar_handle handle;
    CHECK(MPI_T_pvar_get_index(name, class, &index) == MPI_SUCCESS, "there is no variable %s", name);
    CHECK(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count) == MPI_SUCCESS && count == 1, "%s", name);
    return handle;
}

/* The calls before the handles exist must not show. */
static void variables(void)
{
    static const struct {
        const char *name;
        int class;
        unsigned long long expected;
    } counters[] = {{"coll_gyre_native_calls", MPI_T_PVAR_CLASS_COUNTER, SUMS},
                    {"coll_gyre_native_bytes", MPI_T_PVAR_CLASS_AGGREGATE, SUMS * LARGE},
                    {"coll_gyre_staged_calls", MPI_T_PVAR_CLASS_COUNTER, 1},
                    {"coll_gyre_fallback_calls", MPI_T_PVAR_CLASS_COUNTER, 1},
                    {"coll_gyre_passed_calls", MPI_T_PVAR_CLASS_COUNTER, 1},
                    {"coll_gyre_stepped_calls", MPI_T_PVAR_CLASS_COUNTER, SUMS},
                    {"coll_gyre_verbs_bytes", MPI_T_PVAR_CLASS_AGGREGATE, 0}};
    int provided;
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handles[TEST_LENGTH(counters)];
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_T_pvar_session_create(&session);
    sums();
    for (int i = 0; i < TEST_LENGTH(counters); i++)
        handles[i] = watch(session, counters[i].name, counters[i].class);
    MPI_T_pvar_handle timer = watch(session, "coll_gyre_native_time", MPI_T_PVAR_CLASS_TIMER);
    double began = MPI_Wtime(), seconds = 0;
    sums();
    host();
    MPI_Allreduce(input.at, output.at, 1, MPI_LONG_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < TEST_LENGTH(counters); i++) {
        unsigned long long value = 0;
        MPI_T_pvar_read(session, handles[i], &value);
        CHECK(value == counters[i].expected, "%s is %llu, not %llu", counters[i].name, value, counters[i].expected);
        MPI_T_pvar_handle_free(session, &handles[i]);
    }
    MPI_T_pvar_read(session, timer, &seconds);
    CHECK(seconds > 0 && seconds <= MPI_Wtime() - began, "the calls took %g s", seconds);
    MPI_T_pvar_handle_free(session, &timer);
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
}

/* clang-format off */
#define PART(name) {#name, name}
/* clang-format on */

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } parts[] = {
        PART(sums),     PART(host),    PART(many),           PART(gather),       PART(fallback),         PART(requests),
        PART(awkward),  PART(overrun), PART(late_on_device), PART(late_on_host), PART(call_in_finalize), PART(abandon),
        PART(variables)};
    test_start(MPI_THREAD_SINGLE);
    for (int word = 1; word < argc; word++) {
        int part = 0;
        while (part < TEST_LENGTH(parts) && strcmp(parts[part].name, argv[word]) != 0)
            part++;
        CHECK(part < TEST_LENGTH(parts), "there is no part named %s", argv[word]);
        test_doing("%s", argv[word]);
        parts[part].run();
    }
    test_finish();
    return 0;
}
