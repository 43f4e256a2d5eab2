/* Map what a second process exports, and close it once that is withdrawn. */
#include "btl/imports.h"
#include "tests/unit/engine/gpu.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BYTES = 4096 };

/* Asks the owner to withdraw `export`, or without one to offer memory that is filled with `value`. Also its answer. */
typedef struct {
    gyre_export_t export;
    uint32_t value;
    gyre_peer_address_t owner;
} message_t;

static int line;
static gyre_peer_t *owner;
static gyre_imports_t *imports;

static int serve(void)
{
    gpu_start(NULL);
    for (message_t message; read(line, &message, sizeof message) == sizeof message;) {
        if (message.export.serial) {
            gyre_export_withdraw(message.export);
        } else {
            gyre_memory_t memory = gpu_allocate(BYTES);
            gyre_cuda.cuMemsetD32Async(memory.base, message.value, BYTES / sizeof message.value, NULL);
            gyre_cuda.cuStreamSynchronize(NULL);
            message.export = gyre_export_own(device, &memory);
        }
        message.owner = gyre_peer_self()->address;
        if (write(line, &message, sizeof message) != sizeof message)
            return 1;
    }
    return 0;
}

static gyre_export_t ask(message_t message)
{
    assert_int_equal(write(line, &message, sizeof message), sizeof message);
    assert_int_equal(read(line, &message, sizeof message), sizeof message);
    owner = gyre_peer_open(&message.owner);
    assert_non_null(owner);
    imports = gyre_imports_find(device, owner);
    return message.export;
}

static uint64_t map_and_expect(gyre_export_t export, bool lasting, uint32_t value)
{
    uint64_t address = 0;
    uint32_t found = 0;
    assert_int_equal(gyre_import_map(imports, export, lasting, &address), GYRE_OK);
    assert_int_equal(gyre_cuda.cuMemcpyDtoH(&found, address, sizeof found), CUDA_SUCCESS);
    assert_int_equal(found, value);
    assert_int_equal(entry_at(owner, export)->importers, 1);
    return address;
}

static void an_export_is_mapped_once(void **state)
{
    (void)state;
    gyre_export_t export = ask((message_t){.value = 11});
    assert_ptr_equal(gyre_imports_find(device, owner), imports);
    assert_ptr_not_equal(gyre_imports_find(device, gyre_peer_self()), imports);
    assert_int_equal(map_and_expect(export, false, 11), map_and_expect(export, false, 11));
    assert_true(gyre_imports_any());
    gyre_imports_finalize();
    assert_int_equal(entry_at(owner, export)->importers, 0);
    assert_false(gyre_imports_any());
}

static void only_stale_mappings_are_closed(void **state)
{
    (void)state;
    gyre_export_t goes = ask((message_t){.value = 21}), stays = ask((message_t){.value = 22});
    uint64_t address = map_and_expect(goes, false, 21);
    map_and_expect(stays, true, 22);
    gyre_import_set_proven(imports, stays);
    assert_true(gyre_import_is_proven(imports, stays));
    assert_false(gyre_import_is_proven(imports, goes));
    ask((message_t){.export = goes});
    assert_true(gyre_exports_are_held());
    assert_true(gyre_imports_close_stale(GYRE_CLOSE_IF_IDLE));
    assert_false(gyre_exports_are_held());
    assert_false(gyre_imports_any()); /* the lasting one is not watched */
    gyre_memory_t memory;
    gyre_pointer_classify(address, &memory);
    assert_int_equal(memory.id, 0);
    assert_int_equal(entry_at(owner, stays)->importers, 1);

    gyre_export_t next = ask((message_t){.value = 23});
    assert_int_equal(next.index, goes.index);
    map_and_expect(next, false, 23);
    assert_int_equal(gyre_import_map(imports, goes, false, &address), GYRE_ERR_PEER);
    assert_int_equal(address, 0);
}

static CUresult refuse(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags)
{
    (void)handle, (void)flags;
    *address = 0;
    return CUDA_ERROR_ALREADY_MAPPED;
}

static void a_failure_holds_nothing_and_is_not_final(void **state)
{
    (void)state;
    gyre_export_t export = ask((message_t){.value = 31});
    gyre_driver_t driver = gyre_cuda;
    uint64_t address = 1;
    gyre_cuda.cuIpcOpenMemHandle = refuse;
    assert_int_equal(gyre_import_map(imports, export, false, &address), GYRE_ERR_CUDA);
    assert_int_equal(address, 0);
    assert_int_equal(entry_at(owner, export)->importers, 0);
    assert_false(gyre_imports_any());
    gyre_cuda = driver;
    map_and_expect(export, false, 31);
}

int main(void)
{
    int ends[2], status = 1;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) != 0)
        return 1;
    pid_t child = fork(); /* before CUDA starts */
    line = ends[child == 0];
    close(ends[child != 0]);
    if (child == 0)
        return serve();
    const struct CMUnitTest tests[] = {
        GPU_TEST(an_export_is_mapped_once),
        GPU_TEST(only_stale_mappings_are_closed),
        GPU_TEST(a_failure_holds_nothing_and_is_not_final),
    };
    int failures = cmocka_run_group_tests(tests, gpu_start, NULL);
    close(line);
    waitpid(child, &status, 0);
    return failures || status;
}
