/* Copy and retain a call's arguments. */
#include "component/coll/args/keep.h"

#include "base/numbers.h"
#include "component/coll/args/describe.h"

enum { ARRAYS = 3 }; /* of a side, none with elements wider than a pointer */

static const void *copy_array(char **room, const void *array, int count, size_t element)
{
    void *copy = *room;
    if (!array)
        return NULL;
    memcpy(copy, array, (size_t)count * element);
    *room += (size_t)count * sizeof(void *);
    return copy;
}

static void copy_side(char **room, gyre_side_t *side, int blocks)
{
    side->counts = copy_array(room, side->counts, blocks, sizeof *side->counts);
    side->displacements = copy_array(room, side->displacements, blocks, sizeof *side->displacements);
    side->wide_displacements = copy_array(room, side->wide_displacements, blocks, sizeof *side->wide_displacements);
    side->types = copy_array(room, side->types, blocks, sizeof(ompi_datatype_t *));
}

static void hold(opal_object_t *object, bool retain)
{
    if (retain) {
        OBJ_RETAIN(object);
    } else {
        OBJ_RELEASE(object);
    }
}

static void hold_all(const gyre_kept_t *kept, bool retain)
{
    const gyre_arguments_t *arguments = &kept->arguments;
    for (int slot = 0; slot < 2; slot++) {
        const gyre_side_t *side = slot == GYRE_INPUT ? &arguments->send : &arguments->receive;
        for (int i = 0; i < (side->types ? kept->blocks[slot] : kept->blocks[slot] > 0); i++) {
            ompi_datatype_t *type = gyre_side_type(side, i);
            if (type && !ompi_datatype_is_predefined(type))
                hold(&type->super.super, retain);
        }
    }
    if (arguments->op && !ompi_op_is_intrinsic(arguments->op))
        hold(&arguments->op->super, retain);
    hold((opal_object_t *)arguments->comm, retain);
}

bool gyre_keep(gyre_kept_t *kept, const gyre_arguments_t *arguments)
{
    /* What is not significant may be any garbage. Reductions and bcast describe both buffers on the receive side. */
    gyre_roles_t roles = gyre_roles_of(arguments);
    bool one_side = gyre_traits[arguments->collective].reduces || arguments->collective == GYRE_BCAST;
    *kept = (gyre_kept_t){.arguments = *arguments};
    if (one_side) {
        kept->blocks[GYRE_OUTPUT] = (int)gyre_max(roles.sends, roles.receives);
    } else {
        kept->blocks[GYRE_INPUT] = arguments->send.buffer == MPI_IN_PLACE ? 0 : roles.sends;
        kept->blocks[GYRE_OUTPUT] = arguments->receive.buffer == MPI_IN_PLACE ? 0 : roles.receives;
    }
    if (gyre_traits[arguments->collective].varies) {
        char *room = kept->arrays = malloc(((size_t)kept->blocks[0] + kept->blocks[1]) * ARRAYS * sizeof(void *) + 1);
        if (!room)
            return false;
        if (kept->blocks[GYRE_INPUT])
            copy_side(&room, &kept->arguments.send, kept->blocks[GYRE_INPUT]);
        if (kept->blocks[GYRE_OUTPUT])
            copy_side(&room, &kept->arguments.receive, kept->blocks[GYRE_OUTPUT]);
    }
    hold_all(kept, true);
    return true;
}

void gyre_keep_release(gyre_kept_t *kept)
{
    hold_all(kept, false);
    free(kept->arrays);
}
