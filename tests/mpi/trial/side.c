/* Lay a buffer out, with guards around it and gaps inside, and find its elements again. */
#include "tests/mpi/trial/side.h"

#include <stdio.h>
#include <stdlib.h>

enum { GUARD_BYTES = 256, ARENAS = 2 };

typedef struct {
    buffer_t buffer;
    size_t used;
} arena_t;

static arena_t arenas[MEMORY_KINDS][ARENAS];
static size_t arena_bytes;
static int arena_users;

void sides_reserve(size_t bytes)
{
    arena_bytes = bytes;
    for (int kind = 0; kind < MEMORY_KINDS; kind++)
        for (int i = 0; i < ARENAS; i++)
            buffer_free(&arenas[kind][i].buffer);
}

static void acquire_memory(side_t *side, size_t bytes, random_t *random)
{
    arena_t *arena = &arenas[side->style.memory][random_below(random, ARENAS)];
    side->style.fresh |= arena->used + bytes > arena_bytes;
    if (side->style.fresh) {
        side->buffer = buffer_allocate(side->style.memory, bytes);
        return;
    }
    if (!arena->buffer.at)
        arena->buffer = buffer_allocate(side->style.memory, arena_bytes);
    side->buffer = buffer_part(&arena->buffer, arena->used, bytes);
    arena->used += (bytes + GUARD_BYTES - 1) / GUARD_BYTES * GUARD_BYTES;
    arena_users++;
}

static void release_memory(side_t *side)
{
    if (side->style.fresh)
        buffer_free(&side->buffer);
    else if (--arena_users == 0)
        for (int kind = 0; kind < MEMORY_KINDS; kind++)
            for (int i = 0; i < ARENAS; i++)
                arenas[kind][i].used = 0;
}

static const shape_t *shape_of(const side_t *side, int block)
{
    return &side->shapes[side->contents.layout == LAYOUT_TYPED ? block : 0];
}

static shape_t choose_shape(const side_t *side, int block, random_t *random)
{
    const contents_t *contents = &side->contents;
    if (!side->style.derived || (contents->layout == LAYOUT_TYPED && random_one_in(random, 4)))
        return shape_plain(contents->element);
    int whole = contents->layout == LAYOUT_VARYING ? 0 : contents->lengths[block];
    if (whole && contents->layout == LAYOUT_REGULAR && contents->blocks > 1 && random_one_in(random, 5))
        return shape_column(contents->element, whole, contents->blocks);
    if (whole && random_one_in(random, 3))
        return shape_draw(contents->element, whole, random);
    return shape_draw(contents->element, random_one_in(random, 4) ? 1 : contents->grain, random);
}

/* Returns the bytes from the origin to the end of the last element. */
static size_t place_blocks(side_t *side, random_t *random)
{
    const contents_t *contents = &side->contents;
    bool scattered = side->style.scattered && contents->layout != LAYOUT_REGULAR;
    int order[TEST_MAX_RANKS];
    random_order(random, order, contents->blocks);
    size_t next = 0, end = 0;
    for (int i = 0; i < contents->blocks; i++) {
        int block = scattered ? order[i] : i;
        const shape_t *shape = shape_of(side, block);
        size_t unit = contents->layout == LAYOUT_TYPED ? 1 : shape->extent;
        next += scattered ? random_below(random, 3) * unit : 0;
        side->starts[block] = next;
        side->counts[block] = contents->lengths[block] / shape->length;
        side->displacements[block] = (int)(next / unit);
        side->wide_displacements[block] = (MPI_Aint)next;
        next += side->counts[block] * shape->extent;
        if (side->counts[block] && next - shape->extent + shape->span > end)
            end = next - shape->extent + shape->span;
    }
    return end;
}

/* Moves the datatypes by `shift` bytes and the buffer's address the other way. */
static void make_types(side_t *side, MPI_Aint shift)
{
    for (int i = 0; i < side->shape_count; i++) {
        shape_t *shape = &side->shapes[i];
        if (shift) {
            MPI_Datatype inner = shape->type;
            MPI_Type_create_hindexed_block(1, 1, &shift, inner, &shape->type);
            if (inner != side->contents.element->type)
                MPI_Type_free(&inner);
        }
        MPI_Type_commit(&shape->type);
        side->types[i] = shape->type;
    }
    side->operand = (operand_t){(void *)((uintptr_t)side->buffer.at + side->origin - shift),
                                side->counts[0],
                                side->types[0],
                                side->counts,
                                side->displacements,
                                side->wide_displacements,
                                side->types};
}

static MPI_Aint choose_shift(const side_t *side, random_t *random)
{
    enum { FAR = 1 << 30 }; /* so that the address that MPI gets is not in the buffer */
    if (!side->style.derived || !random_one_in(random, 3))
        return 0;
    if (side->style.bottom && random_one_in(random, 2))
        return (MPI_Aint)(side->buffer.at + side->origin);
    return random_one_in(random, 2) ? FAR : -FAR;
}

void side_create(side_t *side, const contents_t *contents, style_t style, random_t *random)
{
    *side = (side_t){.contents = *contents, .style = style, .origin = GUARD_BYTES};
    if (style.scattered)
        side->origin += (size_t)random_below(random, 32) * style.alignment;
    if (contents->significant)
        side->shape_count = contents->layout == LAYOUT_TYPED ? contents->blocks : 1;
    else
        side->contents.blocks = 0;
    for (int i = 0; i < side->shape_count; i++)
        side->shapes[i] = choose_shape(side, i, random);
    size_t bytes = side->origin + place_blocks(side, random) + GUARD_BYTES;
    acquire_memory(side, bytes, random);
    side->image = test_allocate(bytes);
    if (contents->significant) {
        make_types(side, choose_shift(side, random));
        /* A rank without neighbours still passes the count that the others do. */
        if (contents->layout == LAYOUT_REGULAR)
            side->operand.count = contents->lengths[0] / side->shapes[0].length;
    } else {
        side->operand = (operand_t){.at = random_one_in(random, 2) ? NULL : side->buffer.at, .type = MPI_DATATYPE_NULL};
    }
}

void side_destroy(side_t *side)
{
    for (int i = 0; i < side->shape_count; i++)
        shape_destroy(&side->shapes[i], side->contents.element);
    release_memory(side);
    free(side->image);
}

size_t side_locate(const side_t *side, int block, int index)
{
    const shape_t *shape = shape_of(side, block);
    return side->origin + side->starts[block] + index / shape->length * shape->extent +
           shape->offsets[index % shape->length];
}

void side_copy(side_t *to, const side_t *from)
{
    const element_t *element = to->contents.element;
    bool dense = !to->style.derived && !from->style.derived && element->size == element->extent;
    for (int block = 0; block < to->contents.blocks; block++) {
        int length = to->contents.lengths[block];
        if (dense && length)
            memcpy(to->image + side_locate(to, block, 0), from->image + side_locate(from, block, 0),
                   (size_t)length * element->size);
        for (int i = 0; !dense && i < length; i++)
            element_copy(element, to->image + side_locate(to, block, i), from->image + side_locate(from, block, i));
    }
}

static void name_place(const side_t *side, size_t offset, char *text, size_t room)
{
    bool outside = offset < side->origin || offset >= side->buffer.bytes - GUARD_BYTES;
    snprintf(text, room, outside ? "a guard" : "a gap");
    for (int block = 0; block < side->contents.blocks; block++)
        for (int i = 0; i < side->contents.lengths[block]; i++)
            if (offset - side_locate(side, block, i) < (size_t)side->contents.element->extent)
                snprintf(text, room, "byte %zu of element %d of %d in block %d", offset - side_locate(side, block, i),
                         i, side->contents.lengths[block], block);
}

void side_compare(const side_t *side, const char *actual, const char *name)
{
    if (memcmp(actual, side->image, side->buffer.bytes) == 0)
        return;
    size_t first = 0, last = 0, wrong = 0;
    for (size_t i = 0; i < side->buffer.bytes; i++) {
        if (actual[i] != side->image[i]) {
            first = wrong++ ? first : i;
            last = i;
        }
    }
    char place[128];
    name_place(side, first, place, sizeof place);
    test_fail("%zu wrong bytes in %s, from offset %ld to %ld; the first is in %s, and is 0x%02x, not 0x%02x", wrong,
              name, (long)(first - side->origin), (long)(last - side->origin), place, (uint8_t)actual[first],
              (uint8_t)side->image[first]);
}

void side_describe(const side_t *side, char *text, size_t room)
{
    if (!side->shape_count) {
        snprintf(text, room, "nothing");
        return;
    }
    snprintf(text, room, "%d x %d %s of %d%s in %s %s memory at %p", side->contents.blocks, side->counts[0],
             side->shapes[0].name, side->shapes[0].length, side->operand.at == MPI_BOTTOM ? " from MPI_BOTTOM" : "",
             side->style.fresh ? "fresh" : "reused", memory_names[side->style.memory],
             (void *)(side->buffer.at + side->origin));
}
