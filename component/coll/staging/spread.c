/* Unpack operands into pages of their own, call the user's function there, and pack its result. A type can span most
 * of the address space, so only the islands that hold its pieces are mapped, all at one distance from the program's. */
#include "component/coll/staging/spread.h"

#include "base/log.h"
#include "base/numbers.h"
#include "component/common/datatype.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    BATCH_BYTES = 256 << 10, /* the extent of the elements in one call of the user's function, if there are several */
    STRAIT_BYTES = 64 << 20, /* smaller gaps are mapped, untouched, since a process may have only 65,530 mappings */
    ATTEMPTS = 20000,
};

typedef struct {
    uint64_t low, high;
} island_t;

struct gyre_spread {
    ompi_op_t *op, *packed_op;
    ompi_datatype_t *type, *packed_type;
    const gyre_layout_t *layout;
    uint64_t elements;
    size_t batch;
    island_t *islands;
    size_t count, room;
    bool failed;
    uint64_t shifts[2]; /* of the two operands */
    int placed;
};

static bool join(island_t *island, island_t other)
{
    if (other.low > island->high + STRAIT_BYTES || island->low > other.high + STRAIT_BYTES)
        return false;
    *island = (island_t){gyre_min(island->low, other.low), gyre_max(island->high, other.high)};
    return true;
}

static void add_rows(void *context, const gyre_rows_t *rows)
{
    gyre_spread_t *spread = context;
    size_t page = (size_t)getpagesize();
    for (size_t row = 0; row < rows->count && !spread->failed; row++) {
        uint64_t at = rows->address + row * (uint64_t)rows->pitch;
        island_t island = {at - at % page, gyre_round_up(at + rows->width, page)};
        if (spread->count && join(&spread->islands[spread->count - 1], island))
            continue;
        if (spread->count == spread->room) {
            island_t *more = realloc(spread->islands, (spread->room = 2 * spread->room + 2) * sizeof *more);
            if ((spread->failed = !more))
                return;
            spread->islands = more;
        }
        spread->islands[spread->count++] = island;
    }
}

static int by_address(const void *a, const void *b)
{
    const island_t *first = a, *second = b;
    return (first->low > second->low) - (first->low < second->low);
}

static bool find_islands(gyre_spread_t *spread)
{
    gyre_layout_walk(spread->layout, spread->elements, spread->batch * spread->layout->size, add_rows, spread);
    if (spread->failed || spread->count == 0)
        return false;
    qsort(spread->islands, spread->count, sizeof *spread->islands, by_address);
    size_t last = 0;
    for (size_t i = 1; i < spread->count; i++)
        if (!join(&spread->islands[last], spread->islands[i]))
            spread->islands[++last] = spread->islands[i];
    spread->count = last + 1;
    return true;
}

static void unmap(const gyre_spread_t *spread, size_t count, uint64_t shift)
{
    for (const island_t *island = spread->islands; island < spread->islands + count; island++)
        munmap((void *)(uintptr_t)(island->low + shift), island->high - island->low);
}

/* The first island goes to `hint`, or where the system likes. The others must follow it. */
static bool map(const gyre_spread_t *spread, uint64_t hint, uint64_t *shift)
{
    for (size_t i = 0; i < spread->count; i++) {
        const island_t *island = &spread->islands[i];
        size_t bytes = island->high - island->low;
        void *wanted = (void *)(uintptr_t)(i ? island->low + *shift : hint);
        void *memory = mmap(wanted, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (i == 0)
            *shift = (uintptr_t)memory - island->low;
        if (memory == MAP_FAILED || (i && memory != wanted)) {
            if (memory != MAP_FAILED)
                munmap(memory, bytes);
            unmap(spread, i, *shift);
            return false;
        }
        madvise(memory, bytes, MADV_NOHUGEPAGE);
    }
    return true;
}

/* Nearly all of the address space is free, so a random place at which the islands stay inside it will mostly do. */
static bool place(gyre_spread_t *spread)
{
    static _Atomic uint64_t draws;
    uint64_t low = spread->islands[0].low, high = spread->islands[spread->count - 1].high;
    uint64_t top = (uint64_t)2 << (63 - __builtin_clzll(gyre_max(high, (uintptr_t)&low)));
    uint64_t page = (uint64_t)getpagesize(), places = (top - (high - low)) / page;
    for (int attempt = 0; attempt < ATTEMPTS && spread->placed < 2; attempt++) {
        uint64_t draw = draws++;
        uint64_t hint = spread->count == 1 ? 0 : gyre_hash(GYRE_HASH_SEED, &draw, sizeof draw) % places * page;
        spread->placed += map(spread, hint, &spread->shifts[spread->placed]);
    }
    if (spread->placed < 2)
        gyre_warn("no room for two host copies of a datatype that spans %zu bytes", (size_t)(high - low));
    return spread->placed == 2;
}

static void reduce_packed(void *source, void *target, int *count, MPI_Datatype *packed_type)
{
    const gyre_spread_t *spread = gyre_datatype_note(*packed_type);
    const gyre_layout_t *layout = spread->layout;
    uint64_t from = spread->elements + spread->shifts[0], to = spread->elements + spread->shifts[1];
    for (size_t done = 0; done < (size_t)*count; done += spread->batch) {
        size_t now = gyre_min(spread->batch, (size_t)*count - done), bytes = now * layout->size;
        char *result = (char *)target + done * layout->size;
        gyre_layout_convert(layout, from, 0, bytes, (char *)source + done * layout->size, false);
        gyre_layout_convert(layout, to, 0, bytes, result, false);
        ompi_op_reduce(spread->op, (void *)(uintptr_t)from, (void *)(uintptr_t)to, (int)now, spread->type);
        gyre_layout_convert(layout, to, 0, bytes, result, true);
    }
}

gyre_status_t gyre_spread_new(gyre_arguments_t *arguments, const void *elements, gyre_spread_t **made)
{
    ompi_datatype_t *type = arguments->receive.type;
    const gyre_layout_t *layout = gyre_layout_of(type);
    gyre_spread_t *spread = *made = layout && gyre_layout_list(layout) ? malloc(sizeof *spread) : NULL;
    if (!spread)
        return GYRE_ERR_MEMORY;
    *spread = (gyre_spread_t){.op = arguments->op,
                              .type = type,
                              .packed_type = gyre_datatype_of_bytes(layout->size, 0),
                              .layout = layout,
                              .elements = (uintptr_t)elements,
                              .batch = layout->extent > 0 ? gyre_divide_up(BATCH_BYTES, (size_t)layout->extent) : 1};
    if (!arguments->receive.counts)
        spread->batch = gyre_min(spread->batch, (size_t)arguments->receive.count);
    if (!spread->packed_type || !gyre_datatype_set_note(spread->packed_type, spread) || !find_islands(spread) ||
        !place(spread) ||
        PMPI_Op_create(reduce_packed, ompi_op_is_commute(spread->op), &spread->packed_op) != MPI_SUCCESS)
        return GYRE_ERR_MEMORY;
    arguments->receive.type = spread->packed_type;
    arguments->op = spread->packed_op;
    return GYRE_OK;
}

void gyre_spread_free(gyre_spread_t *spread)
{
    if (!spread)
        return;
    if (spread->packed_op)
        OBJ_RELEASE(spread->packed_op);
    if (spread->packed_type)
        ompi_datatype_destroy(&spread->packed_type);
    for (int i = 0; i < spread->placed; i++)
        unmap(spread, spread->count, spread->shifts[i]);
    free(spread->islands);
    free(spread);
}
