/* What the emulated driver offers to kernels that were compiled for the CPU. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct gyre_emulator_kernel {
    const char *name;
    void (*run_block)(const void *parameter);
    size_t parameter_bytes;
    unsigned most_threads; /* in a block */
    bool waits;            /* its blocks must run side by side */
    struct gyre_emulator_kernel *next;
} gyre_emulator_kernel_t;

typedef struct {
    unsigned index[3], grid[3], threads[3];
} gyre_emulator_block_t;

/* Puts a kernel in every module. The description must outlive all launches. */
void gyre_emulator_register(gyre_emulator_kernel_t *kernel);

/* cuLaunchKernel for a kernel that is in no module. Returns a CUresult. */
int gyre_emulator_launch(const gyre_emulator_kernel_t *kernel, const gyre_emulator_block_t *shape, void *stream,
                         const void *parameter);

/* The rest is for the inside of a kernel. */

const gyre_emulator_block_t *gyre_emulator_block(void);

/* Where the CPU finds `bytes` bytes (a power of two) at a device address. An address that is misaligned, out of bounds
 * or out of the context's reach ends the kernel, and leaves the error on the context. */
void *gyre_emulator_reach(uint64_t address, size_t bytes);

/* The same for one load and for one store, which miss the memory of a broken peer. */
const void *gyre_emulator_source(uint64_t address, size_t bytes);
void *gyre_emulator_target(uint64_t address, size_t bytes);

/* The same in multicast memory, which only this reaches: lists the GPUs' copies, and returns how many there are. */
enum { GYRE_EMULATOR_MOST_COPIES = 128 };
unsigned gyre_emulator_copies(uint64_t address, size_t bytes, bool reads, void **copies);

/* Gives the core away. Ends the kernel if its context has failed. */
void gyre_emulator_pause(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
