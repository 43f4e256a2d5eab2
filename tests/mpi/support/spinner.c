/* The kernel, once in PTX and once for the CPU. It sets its flag, and ends when the host has cleared it. */
#include "tests/mpi/support/spinner.h"

#include "tests/emulator/cpu/gyre_emulator.h"
#include "tests/mpi/support/harness.h"

#include <stdatomic.h>

static const char text[] = ".version 7.0\n.target sm_70\n.address_size 64\n"
                           ".entry spin(.param .u64 flag) { .reg .u64 at; .reg .u32 seen; .reg .pred go;\n"
                           "ld.param.u64 at, [flag]; st.volatile.u32 [at], 1;\n"
                           "again: ld.volatile.u32 seen, [at]; setp.ne.u32 go, seen, 0; @go bra again; }";

static void spin(const void *parameter)
{
    atomic_int *flag = *(atomic_int *const *)parameter;
    for (*flag = 1; *flag;)
        test_sleep(1);
}

spinner_t spinner_create(void)
{
    static gyre_emulator_kernel_t kernel;
    void (*emulate)(gyre_emulator_kernel_t *) = gyre_driver_symbol("gyre_emulator_register");
    if (emulate && !kernel.name) {
        kernel = (gyre_emulator_kernel_t){"spin", spin, sizeof(void *), .most_threads = 1};
        emulate(&kernel);
    }
    spinner_t spinner = {.flag = buffer_allocate(MEMORY_PINNED, sizeof(int))};
    CUDA(cuModuleLoadData(&spinner.module, text));
    CUDA(cuModuleGetFunction(&spinner.function, spinner.module, "spin"));
    CUDA(cuStreamCreate(&spinner.stream, CU_STREAM_NON_BLOCKING));
    return spinner;
}

void spinner_destroy(spinner_t *spinner)
{
    CUDA(cuStreamDestroy(spinner->stream));
    CUDA(cuModuleUnload(spinner->module));
    buffer_free(&spinner->flag);
}

void spinner_start(const spinner_t *spinner)
{
    atomic_int *flag = (atomic_int *)spinner->flag.at;
    *flag = 0;
    CUDA(cuLaunchKernel(spinner->function, 1, 1, 1, 1, 1, 1, 0, spinner->stream, (void *[]){(void *)&flag}, NULL));
    while (!*flag)
        test_sleep(1);
}

void spinner_release(const spinner_t *spinner)
{
    *(atomic_int *)spinner->flag.at = 0;
}

void spinner_stop(const spinner_t *spinner)
{
    spinner_release(spinner);
    CUDA(cuStreamSynchronize(spinner->stream));
}
