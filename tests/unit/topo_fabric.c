/* The rings, trees and NICs that are found in a machine. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/numbers.h"
#include "tests/unit/topo_support.h"

static gyre_fabric_t fabric;

static gyre_machine_t *open_machine(const char *name)
{
    gyre_machine_t *machine;
    assert_int_equal(gyre_machine_read(test_machine_path(name), &machine), GYRE_OK);
    return machine;
}

/* A negative GPU is one that the machine does not know. */
static void find(const gyre_machine_t *machine, const int *gpus, int count, const bool *reachable)
{
    gyre_gpu_id_t members[GYRE_FABRIC_MEMBERS];
    for (int i = 0; i < count; i++)
        members[i] = gpus[i] < 0 ? (gyre_gpu_id_t){.uuid = {(uint8_t)gpus[i]}} : machine->gpu[gpus[i]].id;
    memset(&fabric, 0xff, sizeof fabric);
    gyre_fabric_find(machine, members, count, reachable, &fabric);
    const char *fault = test_fabric_fault(&fabric);
    if (fault)
        fail_msg("%s", fault);
    static gyre_fabric_t again;
    gyre_fabric_find(machine, members, count, reachable, &again);
    assert_int_equal(memcmp(&fabric, &again, sizeof fabric), 0); /* NOLINT: ranks compare the padding too */
}

static void find_all(const gyre_machine_t *machine)
{
    test_whole_fabric(machine, &fabric);
    assert_null(test_fabric_fault(&fabric));
}

static float ring_rate(void)
{
    float total = 0;
    for (int r = 0; r < fabric.ring_count; r++)
        total += fabric.ring[r].rate;
    return total;
}

static int ring_hops(gyre_link_kind_t kind)
{
    int hops = 0;
    for (int r = 0; r < fabric.ring_count; r++)
        for (int i = 0; i < fabric.size; i++)
            hops += fabric.link[fabric.ring[r].order[i]][fabric.ring[r].order[(i + 1) % fabric.size]].kind == kind;
    return hops;
}

static int tree_edges(gyre_link_kind_t kind)
{
    int edges = 0;
    for (int tree = 0; tree < 2; tree++)
        for (int i = 0; i < fabric.size; i++)
            edges += fabric.tree_parent[tree][i] >= 0 && fabric.link[i][fabric.tree_parent[tree][i]].kind == kind;
    return edges;
}

static void rings_fill_the_links_and_trees_follow_them(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        int rings;
        float rate;
        gyre_link_kind_t kind;
        int hops, edges; /* of that kind */
    } cases[] = {
        {"nvswitch8", 1, 18 * 25, GYRE_LINK_NVSWITCH, 8, 14}, {"dgx1", 6, 6 * 25, GYRE_LINK_NVLINK, 48, 14},
        {"mesh4", 6, 12 * 25, GYRE_LINK_NVLINK, 24, 6},       {"pairs4", 1, 19.69F, GYRE_LINK_NVLINK, 2, 4},
        {"pcie8", 1, 19.69F, GYRE_LINK_SYSTEM, 2, 2},         {"nopeer4", 1, 31.51F, GYRE_LINK_PCIE_HOST, 4, 6},
    };
    for (size_t i = 0; i < GYRE_LENGTH(cases); i++) {
        gyre_machine_t *machine = open_machine(cases[i].name);
        int gpus[] = {0, 1, 2, 3, 4, 5, 6, 7};
        for (int shuffle = 0; shuffle < 100; shuffle++) {
            find(machine, gpus, machine->gpu_count, NULL);
            assert_int_equal(fabric.ring_count, cases[i].rings);
            assert_float_equal(ring_rate(), cases[i].rate, 0.01);
            assert_int_equal(ring_hops(cases[i].kind), cases[i].hops);
            assert_int_equal(tree_edges(cases[i].kind), cases[i].edges);
            unsigned other = test_random((unsigned)machine->gpu_count);
            int held = gpus[0];
            gpus[0] = gpus[other];
            gpus[other] = held;
        }
        gyre_machine_free(machine);
    }
}

/* By trying every order. */
static bool has_nvlink_ring(int at, unsigned unvisited)
{
    for (int next = 0; next < fabric.size; next++)
        if (unvisited >> next & 1 && fabric.link[at][next].kind == GYRE_LINK_NVLINK &&
            has_nvlink_ring(next, unvisited & ~(1U << next)))
            return true;
    return !unvisited && fabric.link[at][0].kind == GYRE_LINK_NVLINK;
}

static void every_subset_stays_on_nvlinks_if_it_can(void **state)
{
    (void)state;
    for (int i = 0; i < TEST_MACHINES; i++) {
        gyre_machine_t *machine = open_machine(test_machine_names[i]);
        for (unsigned subset = 1; subset < 1U << machine->gpu_count; subset++) {
            int gpus[GYRE_FABRIC_MEMBERS];
            int count = 0;
            for (int gpu = 0; gpu < machine->gpu_count; gpu++)
                if (subset >> gpu & 1)
                    gpus[count++] = gpu;
            find(machine, gpus, count, NULL);
            if (has_nvlink_ring(0, (1U << count) - 2)) {
                assert_int_equal(ring_hops(GYRE_LINK_NVLINK), fabric.ring_count * count);
                assert_int_equal(tree_edges(GYRE_LINK_NVLINK), 2 * (count - 1));
            }
        }
        gyre_machine_free(machine);
    }
}

/* GPUs of one NUMA node, with links(a, b) NVLinks between each two. */
static gyre_machine_t *make_mesh(int count, int (*links)(int a, int b))
{
    gyre_machine_t *machine = calloc(1, sizeof *machine);
    assert_non_null(machine);
    for (int a = 0; a < count; a++) {
        char bus_id[GYRE_BUS_ID_BYTES];
        snprintf(bus_id, sizeof bus_id, "0000:%02x:00.0", (uint8_t)a);
        gyre_model_add_gpu(machine,
                           gyre_model_add_part(machine, GYRE_PART_GPU, gyre_model_numa(machine, 0, 0), bus_id, 0));
        for (int b = 0; b < a; b++)
            machine->gpu[a].links[b] = (uint8_t)links(a, b);
    }
    gyre_model_finish(machine);
    return machine;
}

static int full(int a, int b)
{
    return a != b;
}

/* Its ring runs both ways round, so that each PCIe link works in both directions. */
static int bridged(int a, int b)
{
    return a / 2 == b / 2 ? 12 : 0;
}

static int torus_8_by_9(int a, int b)
{
    int across = abs(a % 8 - b % 8);
    int down = abs(a / 8 - b / 8);
    return (down == 0 && (across == 1 || across == 7)) || (across == 0 && (down == 1 || down == 8));
}

static void other_meshes_are_filled(void **state)
{
    (void)state;
    static const struct {
        int count;
        int (*links)(int a, int b);
        float least;
    } cases[] = {
        {2, full, 25},       {3, full, 2 * 25},          {4, full, 3 * 25}, {5, full, 4 * 25},
        {6, full, 5 * 25},   {7, full, 6 * 25},          {8, full, 7 * 25}, {16, full, 12 * 25},
        {72, full, 12 * 25}, {72, torus_8_by_9, 2 * 25}, {4, bridged, 63},
    };
    for (size_t i = 0; i < GYRE_LENGTH(cases); i++) {
        gyre_machine_t *machine = make_mesh(cases[i].count, cases[i].links);
        find_all(machine);
        if (ring_rate() < cases[i].least - 0.01)
            fail_msg("case %zu gets %.1f GB/s", i, ring_rate());
        gyre_machine_free(machine);
    }
}

static void on_a_switch_no_member_is_inner_in_both_trees(void **state)
{
    (void)state;
    int gpus[GYRE_FABRIC_MEMBERS];
    for (int count = 1; count <= GYRE_FABRIC_MEMBERS; count++) {
        gpus[count - 1] = -count;
        find(NULL, gpus, count, NULL);
        assert_int_equal(fabric.ring_count, 1);
        assert_float_equal(ring_rate(), fabric.port_rate[0], 0);
        assert_int_equal(tree_edges(GYRE_LINK_NVSWITCH), 2 * (count - 1));
        for (int member = 0; member < count; member++) {
            assert_false(memchr(fabric.tree_parent[0], member, (size_t)count) &&
                         memchr(fabric.tree_parent[1], member, (size_t)count));
            int depth = 0;
            for (int at = member; fabric.tree_parent[0][at] >= 0; at = (uint8_t)fabric.tree_parent[0][at])
                depth++;
            assert_true(1 << depth <= count);
        }
    }
}

static void members_may_share_a_gpu(void **state)
{
    (void)state;
    gyre_machine_t *machine = open_machine("dgx1");
    find(machine, (int[]){5, 5, 5}, 3, NULL);
    assert_int_equal(ring_hops(GYRE_LINK_SAME_GPU), 3);
    assert_float_equal(ring_rate(), 450, 0);
    assert_float_equal(fabric.nic_rate[0], 12.5 / 2 / 3, 0.01);

    find(machine, (int[]){0, 1, 2, 3, 4, 5, 6, 7, 0, 1, 2, 3, 4, 5, 6, 7}, 16, NULL);
    assert_float_equal(ring_rate(), 150, 0.01);
    assert_int_equal(ring_hops(GYRE_LINK_SAME_GPU), 6 * 8);
    assert_float_equal(fabric.port_rate[0], 150, 0);

    /* Two MIG instances: other UUIDs, the card's bus id in NVML's spelling, and no way to map each other. */
    gyre_gpu_id_t instances[2] = {{.uuid = {1}}, {.uuid = {2}}};
    for (int i = 0; i < 2; i++)
        memcpy(instances[i].bus_id, "00000000:8B:00.0", GYRE_BUS_ID_BYTES);
    gyre_fabric_find(machine, instances, 2, (bool[]){true, false, false, true}, &fabric);
    assert_int_equal(fabric.link[0][1].kind, GYRE_LINK_SAME_GPU);
    assert_float_equal(fabric.link[0][1].rate, fabric.host_rate[0], 0);
    gyre_machine_free(machine);
}

static void measured_reach_overrides_the_model(void **state)
{
    (void)state;
    gyre_machine_t *machine = open_machine("nopeer4");
    find(machine, (int[]){0, 1}, 2, (bool[]){true, true, false, true});
    assert_true(fabric.link[0][1].reachable);
    assert_false(fabric.link[1][0].reachable);
    gyre_machine_free(machine);

    machine = open_machine("nvswitch8");
    bool reachable[4][4];
    memset(reachable, true, sizeof reachable);
    reachable[0][1] = reachable[1][0] = false;
    find(machine, (int[]){0, 1, 2, 3}, 4, &reachable[0][0]);
    assert_int_equal(fabric.link[0][1].kind, GYRE_LINK_PCIE_HOST);
    assert_float_equal(ring_rate(), 450, 0);
    assert_int_equal(tree_edges(GYRE_LINK_NVSWITCH), 6);
    gyre_machine_free(machine);
}

static void any_members_give_a_sound_fabric(void **state)
{
    (void)state;
    for (int i = 0; i < TEST_MACHINES; i++) {
        gyre_machine_t *machine = open_machine(test_machine_names[i]);
        for (int trial = 0; trial < 60; trial++) {
            int count = 1 + (int)test_random(trial % 10 ? 12 : GYRE_FABRIC_MEMBERS);
            int strangers = trial % 3;
            int gpus[GYRE_FABRIC_MEMBERS];
            bool reachable[GYRE_FABRIC_MEMBERS * GYRE_FABRIC_MEMBERS];
            for (int member = 0; member < count; member++)
                gpus[member] = (int)test_random((unsigned)(machine->gpu_count + strangers)) - strangers;
            for (int pair = 0; pair < count * count; pair++)
                reachable[pair] = test_random(8) > 0;
            find(machine, gpus, count, trial % 2 ? reachable : NULL);
        }
        gyre_machine_free(machine);
    }
}

static void gpus_spread_over_their_nearest_nics(void **state)
{
    (void)state;
    static const struct {
        const char *machine;
        size_t bytes;
        const char *names;
        int gpu;
        gyre_link_kind_t distance;
    } cases[] = {
        {"nvswitch8", 99, "mlx5_5", 5, GYRE_LINK_PCIE_SWITCH},
        {"pcie8", 99, "mlx5_2,mlx5_3", 4, GYRE_LINK_PCIE_SWITCH},
        {"pcie8", 14, "mlx5_3,mlx5_2", 5, GYRE_LINK_PCIE_SWITCH},
        {"pcie8", 13, "mlx5_3", 5, GYRE_LINK_PCIE_SWITCH},
        {"mesh4", 99, "mlx5_1", 3, GYRE_LINK_PCIE_HOST},
        {"pairs4", 99, "mlx5_0", 3, GYRE_LINK_SYSTEM},
        {"nopeer4", 99, "", 0, GYRE_LINK_SYSTEM},
    };
    for (size_t i = 0; i < GYRE_LENGTH(cases); i++) {
        gyre_machine_t *machine = open_machine(cases[i].machine);
        char names[99];
        gyre_link_kind_t distance;
        gyre_machine_nearest_nics(machine, &machine->gpu[cases[i].gpu].id, names, cases[i].bytes, &distance);
        assert_string_equal(names, cases[i].names);
        assert_int_equal(distance, cases[i].distance);
        gyre_machine_nearest_nics(NULL, &machine->gpu[0].id, names, sizeof names, &distance);
        assert_string_equal(names, "");
        gyre_machine_free(machine);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rings_fill_the_links_and_trees_follow_them),
        cmocka_unit_test(every_subset_stays_on_nvlinks_if_it_can),
        cmocka_unit_test(other_meshes_are_filled),
        cmocka_unit_test(on_a_switch_no_member_is_inner_in_both_trees),
        cmocka_unit_test(members_may_share_a_gpu),
        cmocka_unit_test(measured_reach_overrides_the_model),
        cmocka_unit_test(any_members_give_a_sound_fabric),
        cmocka_unit_test(gpus_spread_over_their_nearest_nics),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
