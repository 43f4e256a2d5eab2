/* When an allocation is offered to peers, and when the offer ends. */
#include "base/settings.h"
#include "kernels/memory.h"
#include "tests/unit/engine/gpu.h"

enum { PEERS = 7, OTHER_PEERS = 9, TRUST = 4, BYTES = 4096, MANY_USES = 5 * GYRE_EXPORTS };

static gyre_export_t last;
static uint64_t calls;

static gyre_export_status_t acquire(const gyre_memory_t *memory, uint64_t peers, bool only_mapped)
{
    return gyre_export_acquire(&(gyre_use_t){device, memory, memory->bytes, ++calls, peers, only_mapped}, &last);
}

/* A whole call. */
static gyre_export_status_t use(const gyre_memory_t *memory)
{
    gyre_export_status_t status = acquire(memory, PEERS, false);
    gyre_export_release(last);
    return status;
}

static gyre_export_t offer(const gyre_memory_t *memory)
{
    use(memory);
    assert_int_equal(use(memory), GYRE_EXPORT_FRESH);
    return last;
}

static bool is_on_offer(gyre_export_t export)
{
    return export.serial && entry_at(gyre_peer_self(), export)->serial == export.serial;
}

static void mapped_only_for_the_peers_that_mapped_it(void **state)
{
    (void)state;
    gyre_memory_t memory = gpu_allocate(BYTES);
    assert_int_equal(acquire(&memory, PEERS, true), GYRE_EXPORT_TOO_EARLY);
    assert_false(gyre_exports_any());
    gyre_export_t export = offer(&memory);
    assert_true(gyre_exports_any());
    gyre_export_set_mapped_by(export, PEERS, true);
    assert_int_equal(acquire(&memory, PEERS, true), GYRE_EXPORT_MAPPED);
    assert_int_equal(last.serial, export.serial);
    assert_int_equal(acquire(&memory, OTHER_PEERS, false), GYRE_EXPORT_FRESH);
    assert_int_equal(acquire(&memory, 0, false), GYRE_EXPORT_FRESH);
    assert_int_equal(acquire(&memory, OTHER_PEERS, true), GYRE_EXPORT_FAILED);
    assert_int_equal(last.serial, 0);
}

static void trust_runs_out_and_is_won_back(void **state)
{
    (void)state;
    gyre_memory_t memory[TRUST + 2];
    for (int i = 0; i < TRUST + 2; i++)
        memory[i] = gpu_allocate(BYTES);
    for (int i = 0; i <= TRUST; i++)
        assert_int_equal(use(&memory[i]), i < TRUST ? GYRE_EXPORT_FRESH : GYRE_EXPORT_TOO_EARLY);
    calls--; /* a call's other buffer is no second use */
    assert_int_equal(use(&memory[TRUST]), GYRE_EXPORT_TOO_EARLY);
    assert_int_equal(use(&memory[TRUST]), GYRE_EXPORT_FRESH);
    use(&memory[0]);
    assert_int_equal(use(&memory[TRUST + 1]), GYRE_EXPORT_FRESH);
}

static void a_peers_failure_lengthens_the_pause(void **state)
{
    (void)state;
    gyre_memory_t memory = gpu_allocate(BYTES);
    gyre_export_t export = offer(&memory);
    for (int pause = 1; pause < 16; pause = 2 * pause + 1) {
        gyre_export_set_mapped_by(export, PEERS, false);
        for (int i = 0; i < pause; i++)
            assert_int_equal(use(&memory), GYRE_EXPORT_FAILED);
        assert_int_equal(use(&memory), GYRE_EXPORT_FRESH);
    }
}

static void nothing_in_use_is_withdrawn(void **state)
{
    (void)state;
    gyre_memory_t memory = gpu_allocate(BYTES);
    assert_int_equal(acquire(&memory, PEERS, false), GYRE_EXPORT_FRESH);
    gyre_exports_withdraw_idle();
    gyre_exports_withdraw_at(memory.base);
    assert_true(is_on_offer(last));
    gyre_export_release(last);
    gyre_exports_withdraw_at(memory.base);
    assert_false(is_on_offer(last));
    assert_false(gyre_exports_any());
}

static void an_unannounced_free_is_found_and_peers_are_told(void **state)
{
    (void)state;
    gyre_memory_t kept = gpu_allocate(BYTES), freed = gpu_allocate(BYTES);
    gyre_export_t stays = offer(&kept), goes = offer(&freed);
    gyre_export_set_mapped_by(goes, PEERS, true);
    entry_at(gyre_peer_self(), goes)->importers = 1;
    gyre_memory_free(device, freed.base);
    gyre_exports_check_one();
    gyre_exports_check_one();
    assert_true(is_on_offer(stays));
    assert_false(is_on_offer(goes));
    assert_int_equal(*gyre_peer_mail(), GYRE_MAIL_STALE);
    assert_true(gyre_exports_are_held());

    gyre_memory_t next = gpu_allocate(BYTES);
    assert_int_not_equal(offer(&next).index, goes.index);
    entry_at(gyre_peer_self(), goes)->importers = 0;
    assert_false(gyre_exports_are_held());
    next = gpu_allocate(BYTES);
    assert_int_equal(offer(&next).index, goes.index);
    assert_false(gyre_export_is_mapped_by(last, PEERS));
    gyre_export_withdraw(goes);
    assert_true(is_on_offer(last));
}

/* Peers would close their mappings of a control area that the call in hand still uses. */
static void a_failed_query_is_no_free(void **state)
{
    (void)state;
    gyre_memory_t memory = gpu_allocate(BYTES);
    gyre_export_t own = gyre_export_own(device, &memory);
    gyre_cuda.cuPointerGetAttributes = gpu_will_not_say;
    gyre_exports_check_all();
    assert_true(is_on_offer(own));
}

static void a_full_budget_evicts_only_what_is_stale(void **state)
{
    (void)state;
    gyre_settings.mapping_budget = 2 * (size_t)BYTES;
    gyre_memory_t old = gpu_allocate(BYTES), busy = gpu_allocate(BYTES), late = gpu_allocate(BYTES);
    gyre_memory_t large = gpu_allocate(3 * (size_t)BYTES);
    gyre_export_t was = offer(&old), is = offer(&busy);
    assert_int_equal(use(&late), GYRE_EXPORT_OVER_BUDGET);
    for (int i = 0; i < MANY_USES; i++)
        use(&busy);
    assert_int_equal(use(&large), GYRE_EXPORT_OVER_BUDGET);
    assert_true(is_on_offer(was));
    assert_int_equal(use(&late), GYRE_EXPORT_FRESH);
    assert_false(is_on_offer(was));
    assert_true(is_on_offer(is));
}

static void a_full_table_leaves_room_for_gyres_own(void **state)
{
    (void)state;
    gyre_memory_t memory;
    int offered = 0;
    for (int i = 0; i < GYRE_EXPORTS; i++) {
        memory = gpu_allocate(BYTES);
        use(&memory);
        offered += use(&memory) == GYRE_EXPORT_FRESH;
    }
    assert_in_range(offered, GYRE_EXPORTS / 2, GYRE_EXPORTS - 1);
    gyre_export_t own = gyre_export_own(device, &memory);
    gyre_exports_withdraw_idle();
    assert_true(is_on_offer(own));
    assert_false(gyre_exports_any());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        GPU_TEST(mapped_only_for_the_peers_that_mapped_it),
        GPU_TEST(trust_runs_out_and_is_won_back),
        GPU_TEST(a_peers_failure_lengthens_the_pause),
        GPU_TEST(nothing_in_use_is_withdrawn),
        GPU_TEST(an_unannounced_free_is_found_and_peers_are_told),
        GPU_TEST(a_failed_query_is_no_free),
        GPU_TEST(a_full_budget_evicts_only_what_is_stale),
        GPU_TEST(a_full_table_leaves_room_for_gyres_own),
    };
    return cmocka_run_group_tests(tests, gpu_start, NULL);
}
