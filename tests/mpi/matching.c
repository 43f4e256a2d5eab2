/* Scenarios in which gyre's messages could be matched with the wrong receives. They reach into Open MPI. */
#include "component/common/compat.h"
#include "tests/mpi/scenario/scenario.h"

enum { FLOATS = 5000, UCX_TAGS = 1 << 24, STOPS = 32, BROADCASTS = 8 };

static call_t broadcast(MPI_Comm comm, form_t form, int *value)
{
    return (call_t){
        .collective = BCAST, .form = form, .receive = {.at = value, .count = 1, .type = MPI_INT}, .comm = comm};
}

/* Rank 0's broadcasts are under way during a sum, and the others receive them after it. Each rank starts the lasting
 * request on another side of them. */
static void broadcast_around_a_sum(sum_t *sum, form_t form, MPI_Request *lasting)
{
    int values[BROADCASTS];
    MPI_Request requests[BROADCASTS];
    if (test_rank == 0)
        MPI_Start(lasting);
    for (int i = 0; i < BROADCASTS; i++) {
        values[i] = test_rank == 0 ? i + 1 : 0;
        call_t call = broadcast(sum->comm, form, &values[i]);
        requests[i] = call_issue(&call);
    }
    if (form == PERSISTENT && test_rank == 0)
        MPI_Startall(BROADCASTS, requests);
    sum_run(sum, BLOCKING);
    if (form == PERSISTENT && test_rank != 0)
        MPI_Startall(BROADCASTS, requests);
    if (test_rank != 0)
        MPI_Start(lasting);
    for (int i = 0; i < BROADCASTS; i++) {
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        CHECK(values[i] == i + 1, "broadcast %d brought %d", i + 1, values[i]);
        if (form == PERSISTENT)
            MPI_Request_free(&requests[i]);
    }
    MPI_Wait(lasting, MPI_STATUS_IGNORE);
}

/* Millions of calls would take minutes, so this moves the counter that gives them their tags. */
static void run_through_the_tags(form_t form)
{
    MPI_Comm comm = scenario_warm_world();
    sum_t sum = sum_create(comm, MEMORY_PLAIN, FLOATS);
    int value = test_rank == 0 ? -1 : 0;
    call_t call = broadcast(comm, PERSISTENT, &value);
    MPI_Request lasting = call_issue(&call);
    for (int stop = 1; stop <= 2 * STOPS; stop++) {
        comm->c_nbc_tag = -(stop + 1) / 2 * (UCX_TAGS / STOPS) + (stop % 2 ? 0 : MCA_COLL_BASE_TAG_NONBLOCKING_BASE);
        test_doing("%s broadcasts from tag %d on", form_names[form], comm->c_nbc_tag);
        broadcast_around_a_sum(&sum, form, &lasting);
        CHECK(value == -1, "the lasting broadcast brought %d", value);
    }
    MPI_Request_free(&lasting);
    sum_destroy(&sum);
    MPI_Comm_free(&comm);
}

SCENARIO(tags_of_nonblocking_calls, NEEDS_GPU)
{
    run_through_the_tags(NONBLOCKING);
}

SCENARIO(tags_of_persistent_calls, NEEDS_GPU)
{
    run_through_the_tags(PERSISTENT);
}

/* coll/adapt draws tags for blocking calls too. They are over before the sum, so only the counter tells. */
SCENARIO(tags_of_blocking_calls, NEEDS_GPU)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (int i = 0; i < 2; i++) {
        int value = test_rank == 0;
        comm->c_nbc_tag = -UCX_TAGS;
        MPI_Bcast(&value, 1, MPI_INT, 0, comm);
        CHECK(value == 1, "the broadcast brought %d", value);
        CHECK(comm->c_nbc_tag > -UCX_TAGS / 2, "the next tag is %d, which UCX cuts short", comm->c_nbc_tag);
        CHECK(comm->c_nbc_tag < MCA_COLL_BASE_TAG_NONBLOCKING_BASE, "the broadcast drew no tag");
        sum_twice(comm, MEMORY_PLAIN, FLOATS, BLOCKING);
    }
    MPI_Comm_free(&comm);
}

/* Open MPI 5 keeps the order of negative tags whatever the program asserts. */
static void expect_order(MPI_Comm comm)
{
    for (form_t form = BLOCKING; form < FORMS; form++)
        sum_twice(comm, MEMORY_PLAIN, TEST_MIB / 4, form);
    CHECK(OMPI_MAJOR_VERSION >= 5 || !OMPI_COMM_CHECK_ASSERT_ALLOW_OVERTAKE(comm), "messages may overtake each other");
    MPI_Comm_free(&comm);
}

static MPI_Info allow_overtaking(void)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_assert_allow_overtaking", "true");
    return info;
}

SCENARIO(overtaking, NEEDS_GPU)
{
    MPI_Info info = allow_overtaking();
    MPI_Comm comm;
    MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &comm);
    expect_order(comm);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, info, &comm);
    expect_order(comm);
    comm = scenario_warm_world();
    MPI_Comm_set_info(comm, info);
    scenario_meet();
    expect_order(comm);
    MPI_Info_free(&info);
}

/* A rank that ignored the assertion would wait for sequence numbers that the rank without gyre does not send. */
SCENARIO(overtaking_with_a_stranger, NEEDS_NO_GPU)
{
    MPI_Info info = allow_overtaking();
    MPI_Comm comm;
    MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &comm);
    sum_twice(comm, MEMORY_HOST, 1, BLOCKING);
    MPI_Comm_free(&comm);
    MPI_Info_free(&info);
}
