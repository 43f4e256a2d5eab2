/* Draw an end, and walk its bytes. */
#include "tests/mpi/traffic/end.h"

#include <stdlib.h>

enum { ARENA_BYTES = 24 << 20, GUARD_BYTES = 64, LONG_BYTES = 16 << 10 };

static buffer_t arenas[MEMORY_KINDS];
static size_t used[MEMORY_KINDS];

static int divisor_of(random_t *random, int number)
{
    static const int others[] = {1, 3, 8, 12, 61, 64, 240, 4096};
    int other = others[random_below(random, TEST_LENGTH(others))];
    while (other) {
        int rest = number % other;
        number = other;
        other = rest;
    }
    return number;
}

static void cut_irregularly(random_t *random, end_t *end)
{
    int order[END_PIECES], left = end->size;
    end->pieces = end->size < END_PIECES ? end->size : 2 + random_below(random, END_PIECES - 1);
    random_order(random, order, end->pieces);
    for (int i = 0; i < end->pieces; i++) {
        int later = end->pieces - 1 - i, length = later ? 1 + random_below(random, left - later) : left;
        end->offsets[order[i]] = end->extent;
        end->lengths[order[i]] = length;
        end->extent += length + random_below(random, 2);
        left -= length;
    }
}

static void draw_element(random_t *random, end_t *end)
{
    end->rows = end->pieces = 1;
    if (end->shape == SHAPE_IRREGULAR) {
        cut_irregularly(random, end);
    } else if (end->shape == SHAPE_MIXED) {
        end->pieces = 2;
        end->lengths[0] = 1 + random_below(random, end->size - 1);
        end->lengths[1] = end->size - end->lengths[0];
        end->extent = end->lengths[0];
        end->offsets[1] = end->extent + GUARD_BYTES;
    } else {
        int width = end->lengths[0] = divisor_of(random, end->size);
        end->rows = end->size / width;
        end->pitch = end->shape == SHAPE_PLAIN ? 1 : width + (random_one_in(random, 4) ? 1 : width);
        end->extent = end->rows * end->pitch - (random_one_in(random, 2) ? end->pitch - width : 0);
    }
}

end_t end_draw(random_t *random, int bytes, bool exact, bool native)
{
    memory_t kind = random_one_in(random, 3) ? MEMORY_PLAIN : (memory_t)random_below(random, MEMORY_KINDS);
    for (;;) {
        end_t end = {.kind = native && kind < MEMORY_PLAIN ? MEMORY_PLAIN : kind,
                     .shape = bytes < 2 ? SHAPE_PLAIN : (shape_t)(random_below(random, 11) / 3 % (SHAPES - native)),
                     .margin = GUARD_BYTES + (random_one_in(random, 2) ? 0 : random_below(random, 16))};
        if (end.shape == SHAPE_PLAIN)
            end.size = 1;
        else if (end.shape == SHAPE_MIXED || random_one_in(random, 3))
            end.size = bytes;
        else
            end.size = exact ? divisor_of(random, bytes) : (1 + random_below(random, 30)) << random_below(random, 5);
        end.count = bytes / end.size;
        draw_element(random, &end);
        bool is_slow = bytes > LONG_BYTES && end.shape != SHAPE_PLAIN && end.size / end.rows / end.pieces < 8;
        if (!is_slow)
            return end;
    }
}

void ends_open(void)
{
    for (memory_t kind = 0; kind < MEMORY_KINDS; kind++)
        arenas[kind] = buffer_allocate(kind, ARENA_BYTES);
}

void ends_close(void)
{
    for (memory_t kind = 0; kind < MEMORY_KINDS; kind++)
        buffer_free(&arenas[kind]);
}

void ends_give_back(void)
{
    memset(used, 0, sizeof used);
}

static buffer_t cut(memory_t kind, size_t bytes)
{
    buffer_t part = buffer_part(&arenas[kind], used[kind], bytes);
    used[kind] += (bytes + 255) / 256 * 256;
    return part;
}

void end_place(end_t *end)
{
    end->parts[0] = cut(end->kind, end->margin + (size_t)end->count * end->extent + GUARD_BYTES);
    end->parts[1] = cut(MEMORY_HOST, end->shape == SHAPE_MIXED ? end->lengths[1] + GUARD_BYTES : 0);
    end->image = cut(MEMORY_HOST, end->parts[0].bytes + end->parts[1].bytes).at;
}

/* Copies packed bytes into an image, or with `packed` NULL from the end's own image to the same places. */
static void spread(const end_t *end, char *image, const char *packed, int bytes)
{
    for (int done = 0, run = 0; done < bytes; run++) {
        int piece = run % end->pieces, row = run / end->pieces % end->rows, element = run / end->pieces / end->rows;
        int at = end->margin + element * end->extent + row * end->pitch + end->offsets[piece];
        int length =
            end->shape == SHAPE_PLAIN || end->lengths[piece] > bytes - done ? bytes - done : end->lengths[piece];
        memcpy(image + at, packed ? packed + done : end->image + at, length);
        done += length;
    }
}

void end_fill(end_t *end, uint64_t key, int bytes, bool arrives)
{
    char *data = test_allocate(bytes);
    random_fill(&(random_t){~key + arrives}, end->image, end->parts[0].bytes + end->parts[1].bytes);
    random_fill(&(random_t){key}, data, bytes);
    for (int i = 0; arrives && i < bytes; i++)
        data[i] = (char)~data[i];
    spread(end, end->image, data, bytes);
    buffer_write(&end->parts[0], end->image);
    buffer_write(&end->parts[1], end->image + end->parts[0].bytes);
    random_fill(&(random_t){key}, data, bytes);
    spread(end, end->image, data, bytes);
    free(data);
}

long end_compare(const end_t *end, bool undefined)
{
    size_t bytes = end->parts[0].bytes + end->parts[1].bytes;
    char *found = test_allocate(bytes);
    buffer_read(&end->parts[0], found);
    buffer_read(&end->parts[1], found + end->parts[0].bytes);
    spread(end, found, NULL, undefined ? end_bytes(end) : 0);
    long wrong = memcmp(found, end->image, bytes) != 0 ? 0 : -1;
    while (wrong >= 0 && found[wrong] == end->image[wrong])
        wrong++;
    free(found);
    return wrong;
}

MPI_Datatype end_type(const end_t *end)
{
    MPI_Datatype inner, type;
    if (end->shape == SHAPE_PLAIN)
        return MPI_BYTE;
    MPI_Aint addresses[] = {(MPI_Aint)(end->parts[0].at + end->margin), (MPI_Aint)end->parts[1].at};
    if (end->shape == SHAPE_MIXED) {
        MPI_Type_create_hindexed(2, end->lengths, addresses, MPI_BYTE, &type);
    } else {
        if (end->shape == SHAPE_REGULAR)
            MPI_Type_vector(end->rows, end->lengths[0], end->pitch, MPI_BYTE, &inner);
        else
            MPI_Type_indexed(end->pieces, end->lengths, end->offsets, MPI_BYTE, &inner);
        MPI_Type_create_resized(inner, 0, end->extent, &type);
        MPI_Type_free(&inner);
    }
    MPI_Type_commit(&type);
    return type;
}

void *end_address(const end_t *end)
{
    return end->shape == SHAPE_MIXED ? MPI_BOTTOM : end->parts[0].at + end->margin;
}
