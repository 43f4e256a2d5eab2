/* The registration cache, over a stand-in for libibverbs that records what it is asked. Soft-RoCE has no dma-buf. */
#include "btl/net/verbs/registry.h"

#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

enum { BASE = 0x10000000, BYTES = 0x10000, RIGHTS = IBV_ACCESS_OPTIONAL_FIRST - 1 };

static struct {
    bool refuses_plain, refuses_dmabuf;
    int calls, alive, descriptor;
    unsigned access;
    uint64_t offset, address;
} nic;

static const gyre_verbs_device_t devices[] = {{.name = "first"}, {.name = "second"}};

static struct ibv_mr *answer(bool refuses, uint64_t address, unsigned access)
{
    nic.calls++;
    nic.address = address;
    nic.access = access & RIGHTS;
    nic.alive += !refuses;
    errno = EFAULT;
    return refuses ? NULL : calloc(1, sizeof(struct ibv_mr));
}

static struct ibv_mr *reg_mr(struct ibv_pd *domain, void *base, size_t bytes, uint64_t address, unsigned access)
{
    (void)domain, (void)base, (void)bytes;
    return answer(nic.refuses_plain, address, access);
}

static struct ibv_mr *reg_dmabuf_mr(struct ibv_pd *domain, uint64_t offset, size_t bytes, uint64_t address,
                                    int descriptor, int access)
{
    (void)domain, (void)bytes;
    assert_int_equal(descriptor, nic.descriptor);
    nic.offset = offset;
    return answer(nic.refuses_dmabuf, address, (unsigned)access);
}

static int dereg_mr(struct ibv_mr *keys)
{
    nic.alive--;
    free(keys);
    return 0;
}

static int export_dmabuf(const gyre_region_t *region)
{
    (void)region;
    return nic.descriptor = open("/dev/null", O_RDONLY);
}

static int reset(void **state)
{
    (void)state;
    gyre_registry_clear();
    int leaked = nic.alive;
    nic = (__typeof__(nic)){0};
    return leaked;
}

static gyre_region_t region_at(size_t place, uint64_t id)
{
    return (gyre_region_t){.base = (void *)(BASE + place * BYTES), .bytes = BYTES, .id = id};
}

static bool use(int device, gyre_region_t region, bool writable)
{
    gyre_registration_t *registration = gyre_registry_acquire(&devices[device], &region, writable, false);
    bool found = registration != NULL;
    gyre_registry_release(&registration);
    return found;
}

static void peers_may_write_only_what_is_received_into(void **state)
{
    (void)state;
    assert_true(use(0, region_at(0, 1), false));
    assert_int_equal(nic.access, 0);
    assert_true(use(0, region_at(0, 1), true));
    assert_int_equal(nic.access, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
}

static void a_region_is_registered_once_for_each_device(void **state)
{
    (void)state;
    for (int i = 0; i < 8; i++)
        assert_true(use(i % 2, region_at(0, 1), i < 4));
    assert_int_equal(nic.calls, 2);
}

static void freed_memory_is_dropped(void **state)
{
    (void)state;
    assert_true(use(0, region_at(0, 1), true) && use(1, region_at(0, 1), true) && use(0, region_at(1, 2), true));
    gyre_region_t reborn = region_at(0, 3);
    assert_true(use(0, reborn, true));
    assert_true(nic.calls == 4 && nic.alive == 2);
    gyre_registry_forget(&reborn);
    assert_int_equal(nic.alive, 1);
}

static void the_cache_is_bounded_but_keeps_what_is_in_use(void **state)
{
    (void)state;
    gyre_region_t busy = region_at(0, 1), favourite = region_at(1, 1);
    gyre_registration_t *held = gyre_registry_acquire(&devices[0], &busy, true, false);
    for (size_t i = 0; i < 3 * GYRE_REGISTRY_ENTRIES; i++)
        assert_true(use(0, region_at(2 + i, 1), true) && use(0, favourite, true));
    assert_int_equal(nic.calls, 3 * GYRE_REGISTRY_ENTRIES + 2);
    assert_int_equal(nic.alive, GYRE_REGISTRY_ENTRIES + 1);

    gyre_region_t huge = {.base = (void *)GYRE_REGISTRY_BYTES, .bytes = GYRE_REGISTRY_BYTES};
    assert_true(use(0, huge, true));
    assert_int_equal(nic.alive, 2);
    gyre_registry_forget(&busy);
    assert_int_equal(nic.alive, 2);
    gyre_registry_release(&held);
    assert_int_equal(nic.alive, 1);
}

static void device_memory_tries_dmabuf_then_peermem(void **state)
{
    (void)state;
    enum { INTO_PAGE = 512 };
    gyre_region_t region = {(void *)(BASE + INTO_PAGE), BYTES, 1, .device = &nic, .export_dmabuf = export_dmabuf};
    assert_true(use(0, region, true));
    assert_true(nic.calls == 1 && nic.offset == INTO_PAGE && nic.address == BASE + INTO_PAGE);
    assert_int_equal(fcntl(nic.descriptor, F_GETFD), -1);

    nic.refuses_dmabuf = true;
    region.id++;
    assert_true(use(0, region, true));
    assert_int_equal(nic.calls, 3);

    nic.refuses_plain = true;
    region.id++;
    assert_false(use(0, region, true) || use(0, region, true));
    assert_int_equal(nic.calls, 5);
}

int main(void)
{
    gyre_ibv = (gyre_verbs_library_t){.reg_mr = reg_mr, .reg_dmabuf_mr = reg_dmabuf_mr, .dereg_mr = dereg_mr};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(peers_may_write_only_what_is_received_into, reset),
        cmocka_unit_test_teardown(a_region_is_registered_once_for_each_device, reset),
        cmocka_unit_test_teardown(freed_memory_is_dropped, reset),
        cmocka_unit_test_teardown(the_cache_is_bounded_but_keeps_what_is_in_use, reset),
        cmocka_unit_test_teardown(device_memory_tries_dmabuf_then_peermem, reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
