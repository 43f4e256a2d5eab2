/* The bytes behind device memory: blocks of one sparse file for each process, which other processes can map. A block
 * lives, and is charged to its GPU, until the last process lets go of it.
 */
#pragma once

#include "tests/emulator/driver/machine.h"

enum { GYRE_EMU_UNCHARGED = -1 };

/* Names a block to any process. */
typedef struct {
    uint64_t host, inode, offset, bytes;
    int process, file;
} gyre_emu_ticket_t;

/* One hold on a block. */
typedef struct {
    gyre_emu_ticket_t ticket;
    char *data; /* NULL if there is no block */
    bool owner;
} gyre_emu_block_t;

CUresult gyre_emu_block_create(size_t bytes, int gpu, gyre_emu_block_t *block);

/* Fails once the owner has let go. */
CUresult gyre_emu_block_open(const gyre_emu_ticket_t *ticket, gyre_emu_block_t *block);

/* Lets the host reach the start of a block of this process at `address` too. */
CUresult gyre_emu_block_show(const gyre_emu_block_t *block, uint64_t address, size_t bytes);

/* After letting go, `data` can still be touched, to no purpose, until the block is unmapped. */
void gyre_emu_block_let_go(const gyre_emu_block_t *block);
void gyre_emu_block_unmap(const gyre_emu_block_t *block);

/* A new descriptor of this process's file, or -1. */
int gyre_emu_store_descriptor(void);
