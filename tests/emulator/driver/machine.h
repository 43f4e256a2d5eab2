/* The emulated machine, as the environment describes it. It does not change after cuInit.
 *
 * A "GPU" is an index into the whole machine; a "device" is this process's ordinal for one, after CUDA_VISIBLE_DEVICES.
 */
#pragma once

#include "tests/emulator/driver/entry.h"

enum {
    GYRE_EMU_MOST_GPUS = 128,
    GYRE_EMU_MOST_PEERS = 8,
    GYRE_EMU_RESIDENT_BLOCKS = 2,
    GYRE_EMU_MOST_THREADS = 1024,
    GYRE_EMU_MOST_THREADS_Z = 64,
    GYRE_EMU_MOST_BLOCKS_YZ = 65535,
    GYRE_EMU_SHARED_BYTES = 49152,
};

/* What fails silently between a GPU and a peer's memory. */
enum { GYRE_EMU_LOSES_WRITES = 1, GYRE_EMU_READS_ONES = 2 };

enum { GYRE_EMU_NO_SWITCH, GYRE_EMU_SOUND_SWITCH, GYRE_EMU_FAULTY_SWITCH };

typedef struct {
    CUuuid uuid;
    unsigned domain, bus, slot;
    bool switched; /* it has NVLinks to a switch */
    bool refuses[GYRE_EMU_MOST_GPUS];
    unsigned char defects[GYRE_EMU_MOST_GPUS];
} gyre_emu_gpu_t;

typedef struct {
    int gpu_count, device_count;
    gyre_emu_gpu_t gpus[GYRE_EMU_MOST_GPUS];
    int gpu_of[GYRE_EMU_MOST_GPUS]; /* by device */
    uint64_t host;                  /* a hash of the host's name */
    size_t memory;                  /* of each GPU */
    size_t multiprocessors;
    size_t delay_us;
    bool mps, peermem;
    size_t crowded_below; /* an allocation of this size or more opens whatever else is open */
    size_t multicast;
} gyre_emu_machine_t;

extern gyre_emu_machine_t gyre_emu_machine;

CUresult gyre_emu_machine_read(void);

static inline CUresult gyre_emu_device_check(CUdevice device)
{
    return device >= 0 && device < gyre_emu_machine.device_count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

static inline bool gyre_emu_device_reaches(CUdevice device, int gpu)
{
    return !gyre_emu_machine.gpus[gyre_emu_machine.gpu_of[device]].refuses[gpu];
}
