/* A block is a page of header and then its data, at an offset of a memfd that is never used again. Peers open the
 * memfd through /proc, so nothing outlives the processes.
 */
#include "tests/emulator/driver/store.h"

#include "tests/emulator/driver/ledger.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    atomic_int holds;
    atomic_bool owned;
    atomic_bool held_by_stranger; /* by a process with another ledger, which could not refund it */
    atomic_size_t charged;
    uint64_t ledger;
    int gpu;
} header_t;

static gyre_emu_ticket_t next = {.file = -1};

static header_t *header_of(const gyre_emu_block_t *block)
{
    return (header_t *)(block->data - GYRE_EMU_PAGE);
}

static size_t span_of(size_t bytes)
{
    return GYRE_EMU_PAGE + gyre_round_up(bytes, GYRE_EMU_PAGE);
}

static CUresult open_own_file(void)
{
    struct stat status;
    if (next.file >= 0)
        return CUDA_SUCCESS;
    next.file = memfd_create("gyre-emulator", MFD_CLOEXEC);
    if (next.file < 0 || fstat(next.file, &status) != 0)
        return CUDA_ERROR_OPERATING_SYSTEM;
    next.host = gyre_emu_machine.host;
    next.inode = status.st_ino;
    next.process = getpid();
    return CUDA_SUCCESS;
}

static CUresult map(int file, gyre_emu_block_t *block)
{
    size_t span = span_of(block->ticket.bytes);
    char *start = mmap(NULL, span, PROT_READ | PROT_WRITE, MAP_SHARED, file, (off_t)block->ticket.offset);
    if (start == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    madvise(start, span, MADV_DONTDUMP);
    block->data = start + GYRE_EMU_PAGE;
    return CUDA_SUCCESS;
}

CUresult gyre_emu_block_create(size_t bytes, int gpu, gyre_emu_block_t *block)
{
    GYRE_EMU_TRY(open_own_file());
    *block = (gyre_emu_block_t){.ticket = next, .owner = true};
    block->ticket.bytes = bytes;
    next.offset += span_of(bytes);
    if (ftruncate(next.file, (off_t)next.offset) != 0)
        return CUDA_ERROR_OUT_OF_MEMORY;
    GYRE_EMU_TRY(map(next.file, block));
    if (gpu != GYRE_EMU_UNCHARGED && gyre_emu_ledger_charge(gpu, bytes) != CUDA_SUCCESS) {
        gyre_emu_block_unmap(block);
        block->data = NULL;
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    header_t *header = header_of(block);
    header->gpu = gpu;
    header->charged = gpu == GYRE_EMU_UNCHARGED ? 0 : bytes;
    header->ledger = gyre_emu_ledger_id();
    header->holds = 1;
    header->owned = true;
    return CUDA_SUCCESS;
}

static CUresult map_by_ticket(gyre_emu_block_t *block)
{
    const gyre_emu_ticket_t *ticket = &block->ticket;
    char path[64];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", ticket->process, ticket->file);
    if (ticket->host != gyre_emu_machine.host || stat(path, &status) != 0 || status.st_ino != ticket->inode ||
        ticket->offset + span_of(ticket->bytes) > (uint64_t)status.st_size)
        return CUDA_ERROR_INVALID_HANDLE;
    int file = open(path, O_RDWR | O_CLOEXEC);
    if (file < 0)
        return CUDA_ERROR_OPERATING_SYSTEM;
    CUresult result = map(file, block);
    close(file);
    return result;
}

static bool hold(header_t *header)
{
    int holds = header->holds;
    while (holds > 0 && header->owned)
        if (atomic_compare_exchange_weak(&header->holds, &holds, holds + 1))
            return true;
    return false;
}

CUresult gyre_emu_block_open(const gyre_emu_ticket_t *ticket, gyre_emu_block_t *block)
{
    *block = (gyre_emu_block_t){.ticket = *ticket};
    GYRE_EMU_TRY(map_by_ticket(block));
    header_t *header = header_of(block);
    if (!hold(header)) {
        gyre_emu_block_unmap(block);
        block->data = NULL;
        return CUDA_ERROR_INVALID_HANDLE;
    }
    if (header->ledger != gyre_emu_ledger_id())
        header->held_by_stranger = true;
    return CUDA_SUCCESS;
}

CUresult gyre_emu_block_show(const gyre_emu_block_t *block, uint64_t address, size_t bytes)
{
    void *shown = mmap(gyre_emu_pointer(address), bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, next.file,
                       (off_t)(block->ticket.offset + GYRE_EMU_PAGE));
    return shown == MAP_FAILED ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

static void refund(header_t *header)
{
    size_t bytes = header->ledger == gyre_emu_ledger_id() ? atomic_exchange(&header->charged, 0) : 0;
    if (bytes)
        gyre_emu_ledger_refund(header->gpu, bytes);
}

void gyre_emu_block_let_go(const gyre_emu_block_t *block)
{
    header_t *header = header_of(block);
    if (block->owner) {
        header->owned = false;
        if (header->held_by_stranger)
            refund(header);
    }
    if (--header->holds == 0) {
        refund(header);
        madvise(header, span_of(block->ticket.bytes), MADV_REMOVE);
    }
}

void gyre_emu_block_unmap(const gyre_emu_block_t *block)
{
    munmap(header_of(block), span_of(block->ticket.bytes));
}

int gyre_emu_store_descriptor(void)
{
    return fcntl(next.file, F_DUPFD_CLOEXEC, 0);
}
