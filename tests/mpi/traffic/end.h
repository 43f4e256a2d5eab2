/* One end of a random message: its memory, its datatype, and a serial model of where each byte belongs. */
#pragma once

#include "tests/mpi/support/buffer.h"
#include "tests/mpi/support/harness.h"
#include "tests/mpi/support/random.h"

enum { END_PIECES = 7 };

/* The last has one piece in its kind of memory, and one in the host's. */
typedef enum { SHAPE_PLAIN, SHAPE_REGULAR, SHAPE_IRREGULAR, SHAPE_MIXED, SHAPES } shape_t;

typedef struct {
    memory_t kind;
    shape_t shape;
    int count, size, extent; /* of elements */
    int rows, pitch;         /* an element repeats its pieces so often */
    int pieces, offsets[END_PIECES], lengths[END_PIECES];
    int margin;

    buffer_t parts[2];
    char *image; /* what the two should hold, one after the other */
} end_t;

/* With exactly so many bytes, or else with whole elements that hold at most so many. `native`: all on the device. */
end_t end_draw(random_t *random, int bytes, bool exact, bool native);

/* Ends are cut from one allocation of each kind, until they are all given back at once. */
void ends_open(void);
void ends_close(void);
void ends_give_back(void);
void end_place(end_t *end);

/* Fills the memory. With `arrives`, the message's bytes are only expected, and the memory differs in each. */
void end_fill(end_t *end, uint64_t key, int bytes, bool arrives);

/* The first byte that is wrong, or -1. `undefined`: the elements may hold anything. */
long end_compare(const end_t *end, bool undefined);

/* The caller frees the type unless it is MPI_BYTE. */
MPI_Datatype end_type(const end_t *end);
void *end_address(const end_t *end);

static inline int end_bytes(const end_t *end)
{
    return end->count * end->size;
}
