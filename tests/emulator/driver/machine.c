/* Read the emulated machine from the environment. */
#include "tests/emulator/driver/machine.h"

#include "topo/ids.h"
#include "topo/model.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DEFAULT_MEMORY (32 * GYRE_GIB)
#define MOST_MEMORY (1024 * GYRE_GIB)
#define UUID_PREFIX "GPU-"

enum { DEFAULT_GPUS = 8, DEFAULT_SMS = 2, MOST_SMS = 256, MOST_DELAY_US = 1000000, NO_GPU = -1 };

_Static_assert((int)GYRE_MACHINE_GPUS <= (int)GYRE_EMU_MOST_GPUS, "every machine of the model must fit");

gyre_emu_machine_t gyre_emu_machine;

/* A number from 0 to `most`, perhaps followed by K, M or G. Leaves `value` alone if the variable is unset or empty. */
static CUresult read_setting(const char *name, size_t most, size_t *value)
{
    static const char suffixes[] = "KMG";
    const char *text = getenv(name);
    if (!text || !*text)
        return CUDA_SUCCESS;
    char *end;
    size_t number = strtoull(text, &end, 10);
    const char *suffix = *end ? strchr(suffixes, toupper((unsigned char)*end)) : NULL;
    int shift = suffix ? 10 * (int)(suffix - suffixes + 1) : 0;
    if (!isdigit((unsigned char)*text) || end[suffix ? 1 : 0] || number > most >> shift) {
        gyre_emu_say("%s=%s: expected a number from 0 to %zu", name, text, most);
        return CUDA_ERROR_INVALID_VALUE;
    }
    *value = number << shift;
    return CUDA_SUCCESS;
}

/* A UUID that no file gave is made from the bus id and the host's name, so that no two nodes share a GPU. */
static void describe(gyre_emu_gpu_t *gpu, const gyre_gpu_id_t *id, uint64_t host)
{
    gyre_pci_address_t address = {0};
    gyre_bus_id_split(id->bus_id, &address);
    gpu->domain = address.domain;
    gpu->bus = address.bus;
    gpu->slot = address.device;
    gyre_gpu_id_t invented = *id;
    gyre_uuid_invent(&invented);
    memcpy(&gpu->uuid, id->uuid, sizeof gpu->uuid);
    if (!gyre_uuid_is_set(id->uuid) || memcmp(id->uuid, invented.uuid, sizeof id->uuid) == 0) {
        memcpy(&gpu->uuid, invented.uuid, sizeof gpu->uuid);
        memcpy(gpu->uuid.bytes + sizeof gpu->uuid - sizeof host, &host, sizeof host);
    }
}

static CUresult read_topology(gyre_emu_machine_t *machine, const char *file)
{
    gyre_machine_t *model;
    if (gyre_machine_read(file, &model) != GYRE_OK) {
        gyre_emu_say("GYRE_EMULATOR_TOPOLOGY=%s: cannot use this file", file);
        return CUDA_ERROR_INVALID_VALUE;
    }
    machine->gpu_count = model->gpu_count;
    for (int gpu = 0; gpu < machine->gpu_count; gpu++) {
        describe(&machine->gpus[gpu], &model->gpu[gpu].id, machine->host);
        machine->gpus[gpu].switched = model->gpu[gpu].switch_links > 0;
        for (int peer = 0; peer < machine->gpu_count; peer++)
            machine->gpus[gpu].refuses[peer] = peer != gpu && !gyre_machine_can_map(model, gpu, peer);
    }
    gyre_machine_free(model);
    return CUDA_SUCCESS;
}

static CUresult read_gpus(gyre_emu_machine_t *machine)
{
    const char *file = getenv("GYRE_EMULATOR_TOPOLOGY");
    if (file && *file)
        return read_topology(machine, file);
    size_t count = DEFAULT_GPUS;
    GYRE_EMU_TRY(read_setting("GYRE_EMULATOR_GPUS", GYRE_EMU_MOST_GPUS, &count));
    machine->gpu_count = (int)count;
    for (int gpu = 0; gpu < machine->gpu_count; gpu++) {
        gyre_gpu_id_t id = {0};
        snprintf(id.bus_id, sizeof id.bus_id, "0000:%02x:00.0", (unsigned char)(gpu + 1));
        describe(&machine->gpus[gpu], &id, machine->host);
        machine->gpus[gpu].switched = true;
    }
    return CUDA_SUCCESS;
}

static int read_gpu(const gyre_emu_machine_t *machine, const char **text)
{
    if (!isdigit((unsigned char)**text))
        return NO_GPU;
    char *end;
    long gpu = strtol(*text, &end, 10);
    *text = end;
    return gpu < machine->gpu_count ? (int)gpu : NO_GPU;
}

/* One entry of GYRE_EMULATOR_BROKEN_PEERS. Returns what follows it, or NULL if it is malformed. */
static const char *read_broken_pair(gyre_emu_machine_t *machine, const char *text)
{
    static const char all[] = "all";
    if (strncmp(text, all, strlen(all)) == 0) {
        for (int gpu = 0; gpu < machine->gpu_count; gpu++)
            for (int peer = 0; peer < machine->gpu_count; peer++)
                machine->gpus[gpu].defects[peer] |= peer != gpu ? GYRE_EMU_LOSES_WRITES : 0;
        return text + strlen(all);
    }
    int gpu = read_gpu(machine, &text);
    if (gpu == NO_GPU || (*text != '>' && *text != '<'))
        return NULL;
    int defect = *text++ == '>' ? GYRE_EMU_LOSES_WRITES : GYRE_EMU_READS_ONES;
    int peer = read_gpu(machine, &text);
    if (peer == NO_GPU || peer == gpu)
        return NULL;
    machine->gpus[gpu].defects[peer] |= defect;
    return text;
}

static CUresult read_broken_peers(gyre_emu_machine_t *machine)
{
    const char *setting = getenv("GYRE_EMULATOR_BROKEN_PEERS");
    for (const char *text = setting; text && *text; text += *text == ',') {
        text = read_broken_pair(machine, text);
        if (!text || (*text && *text != ',')) {
            gyre_emu_say("GYRE_EMULATOR_BROKEN_PEERS=%s: expected all, A>B or A<B with commas between, where A and B "
                         "are two GPUs below %d",
                         setting, machine->gpu_count);
            return CUDA_ERROR_INVALID_VALUE;
        }
    }
    return CUDA_SUCCESS;
}

static bool uuid_starts_with(const CUuuid *uuid, const char *text, size_t length)
{
    size_t digit = 0;
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '-')
            continue;
        if (digit == 2 * sizeof uuid->bytes)
            return false;
        unsigned byte = (unsigned char)uuid->bytes[digit / 2];
        if (tolower((unsigned char)text[i]) != "0123456789abcdef"[digit++ % 2 ? byte % 16 : byte / 16])
            return false;
    }
    return digit > 0;
}

/* One entry of CUDA_VISIBLE_DEVICES: an index, or the start of a UUID. */
static int find_gpu(const gyre_emu_machine_t *machine, const char *entry, size_t length)
{
    const size_t prefix = strlen(UUID_PREFIX);
    if (strncmp(entry, UUID_PREFIX, prefix) == 0) {
        for (int gpu = 0; gpu < machine->gpu_count; gpu++)
            if (uuid_starts_with(&machine->gpus[gpu].uuid, entry + prefix, length - prefix))
                return gpu;
        return NO_GPU;
    }
    char *end;
    long index = strtol(entry, &end, 10);
    return end != entry && index >= 0 && index < machine->gpu_count ? (int)index : NO_GPU;
}

/* The list ends at the first entry that names no GPU. */
static CUresult read_visible(gyre_emu_machine_t *machine)
{
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    for (int gpu = 0; !list && gpu < machine->gpu_count; gpu++)
        machine->gpu_of[machine->device_count++] = gpu;
    bool listed[GYRE_EMU_MOST_GPUS] = {false};
    while (list && *list) {
        size_t length = strcspn(list, ",");
        int gpu = find_gpu(machine, list, length);
        if (gpu == NO_GPU)
            break;
        if (listed[gpu])
            return CUDA_ERROR_INVALID_DEVICE;
        listed[gpu] = true;
        machine->gpu_of[machine->device_count++] = gpu;
        list += length + (list[length] == ',');
    }
    return machine->device_count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult gyre_emu_machine_read(void)
{
    gyre_emu_machine_t *machine = &gyre_emu_machine;
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    machine->host = gyre_hash(GYRE_HASH_SEED, host, strlen(host));
    machine->memory = DEFAULT_MEMORY;
    machine->multiprocessors = DEFAULT_SMS;
    machine->crowded_below = 2 * GYRE_MIB;

    size_t mps = 0, peermem = 0;
    GYRE_EMU_TRY(read_setting("GYRE_EMULATOR_MEMORY", MOST_MEMORY, &machine->memory));
    GYRE_EMU_TRY(read_setting("GYRE_EMULATOR_SMS", MOST_SMS, &machine->multiprocessors));
    if (!machine->multiprocessors) {
        gyre_emu_say("GYRE_EMULATOR_SMS=0: a GPU needs at least one");
        return CUDA_ERROR_INVALID_VALUE;
    }
    GYRE_EMU_TRY(read_setting("GYRE_EMULATOR_COLLIDES", MOST_MEMORY, &machine->crowded_below));
    GYRE_EMU_TRY(read_setting("GYRE_EMULATOR_DELAY", MOST_DELAY_US, &machine->delay_us));
    GYRE_EMU_TRY(read_setting("GYRE_EMULATOR_MPS", 1, &mps));
    GYRE_EMU_TRY(read_setting("GYRE_EMULATOR_PEERMEM", 1, &peermem));
    GYRE_EMU_TRY(read_setting("GYRE_EMULATOR_MULTICAST", GYRE_EMU_FAULTY_SWITCH, &machine->multicast));
    machine->mps = mps;
    machine->peermem = peermem;
    GYRE_EMU_TRY(read_gpus(machine));
    GYRE_EMU_TRY(read_broken_peers(machine));
    return read_visible(machine);
}
