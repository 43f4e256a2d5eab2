/* What each kernel is launched with. Shared by host and device. All of it travels as launch parameters. */
#pragma once

#include "kernels/reduction.h"

enum {
    GYRE_THREADS = 256,
    GYRE_RESIDENT_BLOCKS = 2, /* per SM: leaves each thread 128 registers, for eight 16-byte loads in flight */
    GYRE_TILE_BYTES = GYRE_THREADS * 32,
    GYRE_DEEP_TILES = 3,  /* that a block of the deep kernel has in flight: 2 are 10% slower, and 4 no faster */
    GYRE_FEW_SOURCES = 2, /* up to here, a move needs fewer registers, or has tiles twice as long */
    /* A launch costs 0.2 us more with 1 KiB of parameters and 1.4 us more with 4 KiB, so there are two sizes. */
    GYRE_SHORT_MOVES = 59,
    GYRE_LONG_MOVES = 490,
    GYRE_PARAMETER_BYTES = 4096,
    GYRE_ALIKE_SOURCES = 8, /* for the tiny, even and shifted kernels */
    GYRE_ALIKE_TILE_BYTES = GYRE_THREADS * 16,
    GYRE_VECTOR_BYTES = 16,
    GYRE_LINE_BYTES = 128,
    GYRE_WARP_BYTES = 32 * 16,
    GYRE_PACK_GRAINS = 4,   /* that a thread has in flight */
    GYRE_PACK_RESIDENT = 4, /* blocks on an SM */
    GYRE_PACK_PIECES = 32,
    GYRE_PACK_RUNS = 6,
    GYRE_FUSED_CHANNELS = 32,
    GYRE_FUSED_UNITS = 1 << 14,           /* a program numbers a chunk's units below this */
    GYRE_FUSED_SLICE = GYRE_THREADS * 16, /* less of a unit for each only adds blocks to launch and to count */
    GYRE_BOOKMARK_CHUNKS = 1 << 23,       /* a bookmark holds a word of the program, and a chunk or row below this */
    GYRE_FUSED_TICK = 1 << 12,            /* more than the signals on one counter in one chunk */
};

/* The last block to finish writes `seq` to `flag`, in host memory. `counter` is device memory that holds 0. With no
 * flag, nothing is counted or written. */
typedef struct {
    uint64_t counter;
    uint64_t flag;
    uint64_t seq;
} gyre_finish_t;

/* Moves: word[i] is the gyre_move_word_t of move i, which points at the words that hold its addresses. For the
 * kernels of moves that are alike, each move is simply its length followed by its addresses. */
typedef union {
    uint64_t word;
    struct {
        uint64_t bytes : 41;
        uint64_t places : 9; /* the sources, then the targets */
        uint64_t sources : 7;
        uint64_t targets : 7;
    } is;
} gyre_move_word_t;

typedef struct {
    gyre_finish_t finish;
    gyre_reduction_t reduction;
    uint16_t count;
    uint8_t sources, targets; /* of every move, where they are alike */
    uint32_t grain;           /* for the tiny kernel: the bytes of a thread, */
    uint32_t thread_bits;     /* and a move has 2 to this power of them */
} gyre_moves_head_t;

typedef struct {
    gyre_moves_head_t head;
    uint64_t word[GYRE_SHORT_MOVES];
} gyre_short_moves_t;

typedef struct {
    gyre_moves_head_t head;
    uint64_t word[GYRE_LONG_MOVES];
} gyre_long_moves_t;

/* A step's target, unless it is 0, gets the combination of the sources up to its own. There is room for the ranks of a
 * node and the total of the nodes before. */
enum { GYRE_SCAN_STEPS = 65, GYRE_SCAN_RESIDENT = 3 };

typedef struct {
    gyre_finish_t finish;
    gyre_reduction_t reduction;
    uint16_t count;
    uint16_t aligned; /* all addresses, for vectors */
    uint64_t bytes;
    struct {
        uint64_t source, target;
    } step[GYRE_SCAN_STEPS];
} gyre_scan_t;

/* `count` pieces of one datatype element, of `bytes` each and `stride` apart. Packed, they follow each other from
 * `packed` on. If it has children, each piece is those runs, whose offsets and packed places count from the piece's. */
typedef struct {
    int64_t offset;
    int64_t stride;
    uint64_t bytes;
    uint64_t count;
    uint64_t packed;
    uint32_t child, children; /* among the nested runs */
} gyre_run_t;

/* Bytes [first, first + bytes) of the packed form of the elements at `elements`, which are at `packed`. */
typedef struct {
    uint64_t elements;
    uint64_t packed;
    uint64_t first;
    uint64_t bytes;
} gyre_piece_t;

/* A datatype, and which way its bytes go. With no runs it is contiguous. */
typedef struct {
    int64_t extent;
    uint64_t size;  /* of one packed element; bytes that no run covers are skipped */
    uint64_t table; /* the runs, in device memory, if there are more than fit below */
    uint32_t run_count;
    uint32_t nested_from; /* the runs before this one are the outermost */
    uint32_t grain;       /* a power of two, at most 16, that divides every address and length */
    uint32_t unpack;
    gyre_run_t run[GYRE_PACK_RUNS];
} gyre_convertor_t;

typedef struct {
    gyre_finish_t finish;
    gyre_convertor_t convertor;
    uint64_t count;
    gyre_piece_t piece[GYRE_PACK_PIECES];
} gyre_pack_t;

/* Regular memory, such as a face of an array. Each level, outermost first, takes `size` packed bytes in a step of
 * `stride`; a size of 0 ends them, and what is left is contiguous. A copy starts at packed byte `first`. */
enum { GYRE_STRIDE_LEVELS = 3, GYRE_SHORT_STRIDED = 7, GYRE_LONG_STRIDED = 28 };

typedef struct {
    uint64_t address, first;
    struct {
        uint64_t size;
        int64_t stride;
    } level[GYRE_STRIDE_LEVELS];
} gyre_strides_t;

typedef struct {
    gyre_strides_t from, to;
    uint64_t bytes;
    uint64_t grain; /* a power of two, at most 16, that divides every address and length */
} gyre_strided_copy_t;

typedef struct {
    gyre_finish_t finish;
    uint64_t count;
    gyre_strided_copy_t copy[GYRE_SHORT_STRIDED];
} gyre_short_strided_t;

typedef struct {
    gyre_finish_t finish;
    uint64_t count;
    gyre_strided_copy_t copy[GYRE_LONG_STRIDED];
} gyre_long_strided_t;

/* A move from one place to another, either of which may be multicast memory, and then has room for whole vectors. */
typedef struct {
    uint64_t from, to, bytes;
    uint16_t code; /* one of GYRE_SWITCH_REDUCTIONS, if it reads */
    uint8_t reads, writes;
} gyre_switched_move_t;

typedef struct {
    gyre_finish_t finish;
    gyre_switched_move_t move;
} gyre_switched_t;

/* A fused program is, for each channel, a list of instructions. Each is followed by the words of its operands: places
 * for a move, and for a signal or wait the address of a row of flags, one for each block of the channel. The first of
 * a group of signals, or of waits, has their number in `units`, and they run side by side. A move's `value` says
 * whether its one source, and its one target, is multicast memory. */
enum { GYRE_FUSED_MOVE, GYRE_FUSED_SIGNAL, GYRE_FUSED_WAIT };
enum { GYRE_FUSED_READS_ALL = 1, GYRE_FUSED_WRITES_ALL = 2 };

typedef union {
    uint64_t word;
    struct {
        uint64_t kind : 2;
        uint64_t sources : 7;
        uint64_t targets : 7;
        uint64_t first : 14; /* unit */
        uint64_t units : 14;
        uint64_t value : 12;
        uint64_t lag : 8; /* a wait is for the value of this many chunks ago */
    } is;
} gyre_instruction_t;

typedef union {
    uint64_t word;
    struct {
        uint64_t address : 49; /* of the block, in chunk 0 */
        uint64_t scratch : 1;
        uint64_t unit : 14;
    } is;
} gyre_operand_t;

typedef struct {
    gyre_finish_t finish;
    uint64_t interrupted; /* host memory, set if any wait gave up */
    uint64_t bookmarks;   /* device memory: two words for each block, or one for each thread of a polled program */
    uint64_t epoch; /* chunk c writes flags from (epoch + c) * GYRE_FUSED_TICK on; larger than in any earlier call */
    uint64_t block_bytes;
    uint64_t chunk;
    uint64_t scratch_stride; /* from one chunk's scratch to the next */
    uint32_t depth;
    uint32_t units;
    uint32_t resumes; /* only what has a bookmark of this epoch runs, from there */
    gyre_reduction_t reduction;
    uint16_t channel_end[GYRE_FUSED_CHANNELS];
} gyre_fused_head_t;

/* A polled program has moves only: a gyre_move_word_t, and then its addresses, with this bit where the data has flags.
 */
enum { GYRE_FLAGGED_BIT = 63 };
#define GYRE_FLAGGED ((uint64_t)1 << GYRE_FLAGGED_BIT)

/* Flagged scratch comes in stretches, each of which a warp fills with two stores of GYRE_WARP_BYTES in a row. */
enum {
    GYRE_STRETCH = 2 * GYRE_WARP_BYTES,
    GYRE_LL_STRETCH_DATA = GYRE_STRETCH / 2,
    GYRE_LL128_STRETCH_DATA = GYRE_STRETCH / GYRE_LINE_BYTES * (GYRE_LINE_BYTES - 8),
    GYRE_LL128_TILE_BYTES = GYRE_THREADS / 32 * GYRE_LL128_STRETCH_DATA,
    GYRE_LL_SCRATCH = 4400 << 10, /* both are in the control area */
    GYRE_LL128_SCRATCH = 4 << 20,
};
#define GYRE_FLAGGED_BYTES(bytes, stretch_data) (((bytes) + (stretch_data)-1) / (stretch_data)*GYRE_STRETCH)

enum { GYRE_SHORT_PROGRAM = 128, GYRE_LONG_PROGRAM = 490 };

typedef struct {
    gyre_fused_head_t head;
    uint64_t word[GYRE_SHORT_PROGRAM];
} gyre_short_program_t;

typedef struct {
    gyre_fused_head_t head;
    uint64_t word[GYRE_LONG_PROGRAM];
} gyre_long_program_t;
