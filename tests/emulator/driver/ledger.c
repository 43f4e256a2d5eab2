/* The ledger is a file in the launcher's session folder, which the launcher removes even after a crash. Without a
 * launcher it is memory that this process shares with the children that it forks before cuInit.
 */
#include "tests/emulator/driver/ledger.h"

#include "base/clock.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
    _Atomic uint64_t id;
    atomic_int members;
    atomic_size_t used[GYRE_EMU_MOST_GPUS];
} ledger_t;

static ledger_t *ledger;
static char path[PATH_MAX];

static ledger_t *map(int flags, int file)
{
    void *memory = mmap(NULL, sizeof(ledger_t), PROT_READ | PROT_WRITE, MAP_SHARED | flags, file, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

__attribute__((constructor)) static void map_for_family(void)
{
    ledger = map(MAP_ANONYMOUS, -1);
}

static void map_for_job(const char *folder, const char *job)
{
    snprintf(path, sizeof path, "%s/gyre-emulator-%" PRIx64, folder,
             gyre_hash(gyre_emu_machine.host, job, strlen(job)));
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (file < 0)
        return;
    ledger_t *shared = ftruncate(file, sizeof(ledger_t)) == 0 ? map(0, file) : NULL;
    close(file);
    ledger = shared ? shared : ledger;
}

CUresult gyre_emu_ledger_join(void)
{
    const char *folder = getenv("PMIX_SERVER_TMPDIR"), *job = getenv("PMIX_NAMESPACE");
    if (folder && job)
        map_for_job(folder, job);
    if (!ledger)
        return CUDA_ERROR_OUT_OF_MEMORY;
    uint64_t none = 0;
    atomic_compare_exchange_strong(&ledger->id, &none, gyre_clock_ns());
    ledger->members++;
    return CUDA_SUCCESS;
}

void gyre_emu_ledger_leave(void)
{
    if (--ledger->members == 0 && path[0])
        unlink(path);
}

uint64_t gyre_emu_ledger_id(void)
{
    return ledger->id;
}

size_t gyre_emu_ledger_used(int gpu)
{
    return gyre_min(ledger->used[gpu], gyre_emu_machine.memory);
}

CUresult gyre_emu_ledger_charge(int gpu, size_t bytes)
{
    size_t used = ledger->used[gpu];
    do {
        if (used + bytes > gyre_emu_machine.memory)
            return CUDA_ERROR_OUT_OF_MEMORY;
    } while (!atomic_compare_exchange_weak(&ledger->used[gpu], &used, used + bytes));
    return CUDA_SUCCESS;
}

void gyre_emu_ledger_refund(int gpu, size_t bytes)
{
    ledger->used[gpu] -= bytes;
}
