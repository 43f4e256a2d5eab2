/* Pack a call's blocks side by side, and describe them with types that have no gaps. */
#include "component/repack.h"

#include "component/describe.h"

#include <limits.h>

typedef struct {
    gyre_side_t from;
    int blocks;
    char *packed;
    int *places;
    MPI_Aint *wide_places;
    ompi_datatype_t **types; /* one for each block of an alltoallw, else just one */
    int type_count;
} packing_t;

struct gyre_repack {
    packing_t send, receive;
};

static size_t count_of(const gyre_side_t *side, int block)
{
    return side->counts ? gyre_count_at(side->counts, block) : (size_t)side->count;
}

static ompi_datatype_t *type_of(const gyre_side_t *side, int block)
{
    return side->types ? side->types[block] : side->type;
}

static size_t bytes_of(const gyre_side_t *side, int block)
{
    return count_of(side, block) * type_of(side, block)->super.size;
}

static void *address_of(const gyre_side_t *side, int block)
{
    ptrdiff_t place = side->wide_displacements ? side->wide_displacements[block]
                      : side->displacements    ? gyre_displacement_at(side->displacements, block)
                                               : (ptrdiff_t)block * side->count;
    ptrdiff_t unit = side->types ? 1 : side->type->super.ub - side->type->super.lb;
    return (void *)((uintptr_t)side->buffer + (uintptr_t)(place * unit));
}

static size_t total_of(const packing_t *packing)
{
    size_t bytes = 0;
    for (int block = 0; block < packing->blocks; block++)
        bytes += bytes_of(&packing->from, block);
    return bytes;
}

static bool is_awkward(const packing_t *packing)
{
    return packing->blocks && (packing->from.types || !ompi_datatype_is_predefined(packing->from.type));
}

static bool make_types(packing_t *packing)
{
    for (int wanted = packing->from.types ? packing->blocks : 1; packing->type_count < wanted;) {
        size_t size = type_of(&packing->from, packing->type_count)->super.size;
        ompi_datatype_t **type = &packing->types[packing->type_count];
        if (ompi_datatype_create_contiguous(size <= INT_MAX ? (int)size : 0, MPI_BYTE, type) != OMPI_SUCCESS)
            return false;
        ompi_datatype_commit(type);
        packing->type_count++;
    }
    return true;
}

static bool lay_out(packing_t *packing, gyre_side_t *side)
{
    const gyre_side_t *from = &packing->from;
    if (packing->blocks == 0)
        return true;
    packing->packed = malloc(total_of(packing) + 1);
    packing->places = calloc((size_t)packing->blocks, sizeof *packing->places);
    packing->wide_places = calloc((size_t)packing->blocks, sizeof *packing->wide_places);
    packing->types = calloc((size_t)packing->blocks, sizeof *packing->types);
    if (!packing->packed || !packing->places || !packing->wide_places || !packing->types || !make_types(packing))
        return false;
    for (int block = 0, next = 0; block < packing->blocks; block++) {
        packing->wide_places[block] = packing->places[block] = next;
        size_t bytes = bytes_of(from, block);
        next += (int)(from->types || bytes == 0 ? bytes : count_of(from, block));
    }
    *side = (gyre_side_t){.buffer = packing->packed,
                          .count = from->count,
                          .counts = from->counts,
                          .displacements = from->displacements ? packing->places : NULL,
                          .wide_displacements = from->wide_displacements ? packing->wide_places : NULL,
                          .type = from->types ? NULL : packing->types[0],
                          .types = from->types ? packing->types : NULL};
    return true;
}

gyre_status_t gyre_repack_new(gyre_arguments_t *arguments, gyre_form_t form, gyre_repack_t **repack)
{
    const gyre_traits_t *traits = &gyre_traits[arguments->collective];
    if (traits->reduces)
        return GYRE_OK;
    gyre_roles_t roles = gyre_roles_of(arguments);
    gyre_repack_t plan = {.send = {arguments->send, roles.sends}, .receive = {arguments->receive, roles.receives}};
    bool unfolds =
        roles.in_place && traits->varies && traits->many_inputs && traits->many_outputs && form != GYRE_BLOCKING;
    if (unfolds)
        plan.send.from = arguments->receive;
    else if (arguments->collective == GYRE_BCAST)
        plan = (gyre_repack_t){.receive = {arguments->receive, roles.sends + roles.receives}};
    else if (roles.in_place)
        (arguments->send.buffer == MPI_IN_PLACE ? &plan.send : &plan.receive)->blocks = 0;
    if (!unfolds && !is_awkward(&plan.send) && !is_awkward(&plan.receive))
        return GYRE_OK;
    if (total_of(&plan.send) > INT_MAX || total_of(&plan.receive) > INT_MAX)
        return GYRE_OK; /* the displacements would not fit */
    if (!(*repack = malloc(sizeof plan)))
        return GYRE_ERR_MEMORY;
    **repack = plan;
    bool made = lay_out(&(*repack)->send, &arguments->send) && lay_out(&(*repack)->receive, &arguments->receive);
    return made ? GYRE_OK : GYRE_ERR_MEMORY;
}

/* With MPI_PACKED on one side, Open MPI converts a block in one go. */
static void convert(const packing_t *packing, bool packs)
{
    const gyre_side_t *from = &packing->from;
    char *packed = packing->packed;
    for (int block = 0; packed && block < packing->blocks; block++) {
        int bytes = (int)bytes_of(from, block), count = (int)count_of(from, block);
        if (bytes && packs)
            ompi_datatype_sndrcv(address_of(from, block), count, type_of(from, block), packed, bytes, MPI_PACKED);
        else if (bytes)
            ompi_datatype_sndrcv(packed, bytes, MPI_PACKED, address_of(from, block), count, type_of(from, block));
        packed += bytes;
    }
}

/* The receive buffer too, since it may hold input, or parts that the call leaves as they are. */
void gyre_repack_in(const gyre_repack_t *repack)
{
    if (repack) {
        convert(&repack->send, true);
        convert(&repack->receive, true);
    }
}

void gyre_repack_out(const gyre_repack_t *repack)
{
    if (repack)
        convert(&repack->receive, false);
}

static void release(packing_t *packing)
{
    for (int i = 0; i < packing->type_count; i++)
        ompi_datatype_destroy(&packing->types[i]);
    free(packing->types);
    free(packing->wide_places);
    free(packing->places);
    free(packing->packed);
}

void gyre_repack_free(gyre_repack_t *repack)
{
    if (repack) {
        release(&repack->send);
        release(&repack->receive);
    }
    free(repack);
}
