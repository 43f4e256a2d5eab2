/* Work out which blocks of memory a call reads and writes on this rank. */
#include "component/coll/args/describe.h"

#include "base/settings.h"
#include "component/common/datatype.h"

_Thread_local int gyre_previous_depth;

void gyre_count_neighbours(ompi_communicator_t *comm, int *sources, int *destinations)
{
    int weighted = 0;
    if (OMPI_COMM_IS_DIST_GRAPH(comm)) {
        PMPI_Dist_graph_neighbors_count(comm, sources, destinations, &weighted);
    } else if (OMPI_COMM_IS_GRAPH(comm)) {
        PMPI_Graph_neighbors_count(comm, ompi_comm_rank(comm), sources);
        *destinations = *sources;
    } else {
        PMPI_Cartdim_get(comm, sources);
        *destinations = *sources *= 2;
    }
}

gyre_roles_t gyre_roles_of(const gyre_arguments_t *arguments)
{
    const gyre_traits_t *traits = &gyre_traits[arguments->collective];
    ompi_communicator_t *comm = arguments->comm;
    bool inter = OMPI_COMM_IS_INTER(comm);
    int sources = inter ? ompi_comm_remote_size(comm) : ompi_comm_size(comm);
    int destinations = traits->reduces ? ompi_comm_size(comm) : sources;
    if (traits->neighbours)
        gyre_count_neighbours(comm, &sources, &destinations);
    gyre_roles_t roles = {traits->many_inputs ? destinations : destinations > 0, traits->many_outputs ? sources : 1,
                          false};
    if (traits->rooted) {
        bool root = arguments->root == (inter ? MPI_ROOT : ompi_comm_rank(comm));
        bool leaf = inter ? arguments->root >= 0 : !root || arguments->collective != GYRE_BCAST;
        bool outward = traits->many_inputs || arguments->collective == GYRE_BCAST;
        roles.sends *= outward ? root : leaf;
        roles.receives *= outward ? leaf : root;
    }
    if (arguments->collective == GYRE_BARRIER)
        roles.sends = roles.receives = 0;
    roles.in_place = roles.sends && roles.receives &&
                     (arguments->send.buffer == MPI_IN_PLACE || arguments->receive.buffer == MPI_IN_PLACE);
    return roles;
}

typedef struct {
    bool layouts;                /* are wanted: without CUDA, all memory is host memory and only lengths matter */
    const gyre_layout_t *padded; /* for a reduction of pairs with padding */
    bool displaced;
    bool failed;
} context_t;

static gyre_block_t block_of(context_t *context, uint64_t address, size_t count, ompi_datatype_t *type)
{
    if (count == 0 || type->super.size == 0)
        return (gyre_block_t){.address = address};
    if (context->padded)
        return (gyre_block_t){address, count * context->padded->size, context->padded};
    gyre_block_t block = {.address = address, .bytes = count * type->super.size};
    context->displaced |= type->super.true_lb != 0;
    if (gyre_type_is_dense(type, count))
        block.address += (uint64_t)type->super.true_lb;
    else if (context->layouts && !(block.layout = gyre_layout_of(type)))
        context->failed = true;
    return block;
}

/* Counts without displacements, as in reduce_scatter, follow each other. */
static void fill_list(context_t *context, const gyre_side_t *side, gyre_buffer_t *buffer)
{
    ptrdiff_t next = 0;
    for (int i = 0; i < buffer->count; i++) {
        size_t count = gyre_count_at(side->counts, i);
        ompi_datatype_t *type = gyre_side_type(side, i);
        ptrdiff_t displacement = side->wide_displacements ? side->wide_displacements[i]
                                 : side->displacements    ? gyre_displacement_at(side->displacements, i)
                                                          : next;
        next += (ptrdiff_t)count;
        if (!side->types)
            displacement *= gyre_extent_of(type);
        buffer->blocks[i] = block_of(context, (uintptr_t)side->buffer + (uint64_t)displacement, count, type);
    }
}

static void fill(context_t *context, const gyre_side_t *side, int count, gyre_buffer_t *buffer)
{
    if (count == 0)
        return;
    if (!side->counts) {
        buffer->count = count;
        buffer->first = block_of(context, (uintptr_t)side->buffer, (size_t)side->count, side->type);
        buffer->stride = side->count * gyre_extent_of(side->type);
    } else if ((buffer->blocks = malloc((size_t)count * sizeof *buffer->blocks))) {
        buffer->count = count;
        fill_list(context, side, buffer);
    } else {
        context->failed = true;
    }
}

/* Reductions and bcast describe both buffers with one count and type. */
static void fill_reduction(context_t *context, const gyre_arguments_t *arguments, gyre_roles_t roles, gyre_call_t *call)
{
    gyre_side_t input = arguments->receive, output = arguments->receive;
    int rank = ompi_comm_rank(arguments->comm);
    if (!roles.in_place && arguments->collective != GYRE_BCAST)
        input.buffer = arguments->send.buffer;
    if (output.counts) {
        output.count = (gyre_count_t)gyre_count_at(output.counts, rank);
        output.counts = NULL;
    }
    fill(context, &input, roles.sends, &call->buffer[GYRE_INPUT]);
    fill(context, &output, arguments->collective == GYRE_EXSCAN && rank == 0 ? 0 : roles.receives,
         &call->buffer[GYRE_OUTPUT]);
}

static void fill_movement(context_t *context, const gyre_arguments_t *arguments, gyre_roles_t roles, gyre_call_t *call)
{
    gyre_buffer_t *input = &call->buffer[GYRE_INPUT], *output = &call->buffer[GYRE_OUTPUT];
    if (arguments->receive.buffer != MPI_IN_PLACE)
        fill(context, &arguments->receive, roles.receives, output);
    if (arguments->send.buffer != MPI_IN_PLACE || !roles.in_place) {
        fill(context, &arguments->send, roles.sends, input);
    } else if (gyre_traits[arguments->collective].many_inputs) {
        fill(context, &arguments->receive, roles.sends, input);
    } else if (output->count) {
        input->count = 1;
        input->first = gyre_buffer_block(output, ompi_comm_rank(arguments->comm));
    }
}

static uint64_t bytes_known_to_all(gyre_call_t *call)
{
    const gyre_traits_t *traits = &gyre_traits[call->sig.collective];
    const gyre_buffer_t *input = &call->buffer[GYRE_INPUT], *output = &call->buffer[GYRE_OUTPUT];
    if (!traits->varies) {
        if (input->count && output->count && input->longest != output->longest)
            gyre_call_obstruct(call, GYRE_REASON_UNEVEN);
        return input->count ? input->longest : output->longest;
    }
    if (call->sig.collective == GYRE_ALLGATHERV)
        return output->bytes;
    return call->sig.collective == GYRE_REDUCE_SCATTER ? input->bytes : 0;
}

/* Returns the layout of the elements, if they are pairs with padding. */
static const gyre_layout_t *describe_signature(const gyre_arguments_t *arguments, gyre_form_t form, gyre_call_t *call)
{
    *call = (gyre_call_t){.sig = {.root = arguments->root,
                                  .collective = arguments->collective,
                                  .form = form,
                                  .algorithm = gyre_settings.algorithm,
                                  .type = GYRE_TYPE_NONE,
                                  .op = GYRE_REDOP_NONE},
                          .nested = gyre_previous_depth > 0,
                          .inter = OMPI_COMM_IS_INTER(arguments->comm),
                          .culprit = -1};
    if (!gyre_traits[arguments->collective].reduces)
        return NULL;
    call->sig.op = gyre_redop_of(arguments->op);
    if (call->sig.op != GYRE_REDOP_NONE)
        call->sig.type = gyre_type_of(arguments->receive.type);
    if (call->sig.type == GYRE_TYPE_NONE)
        gyre_call_obstruct(call, GYRE_REASON_OPERATION);
    return gyre_layout_of_pair(call->sig.type);
}

static size_t bytes_of(const gyre_side_t *side)
{
    return side->count ? (size_t)side->count * side->type->super.size : 0;
}

/* Does the receive count give the length of every block, on every rank? */
static bool has_one_length(const gyre_arguments_t *arguments)
{
    const gyre_traits_t *traits = &gyre_traits[arguments->collective];
    if (traits->varies || traits->neighbours || OMPI_COMM_IS_INTER(arguments->comm))
        return false;
    if (traits->reduces || gyre_is_vector(arguments->collective))
        return true;
    return !traits->rooted &&
           (arguments->send.buffer == MPI_IN_PLACE || bytes_of(&arguments->send) == bytes_of(&arguments->receive));
}

bool gyre_describe_length(const gyre_arguments_t *arguments, size_t *bytes)
{
    if (!has_one_length(arguments) || gyre_previous_depth > 0 || gyre_pointer_cuda_is_up())
        return false;
    *bytes = bytes_of(&arguments->receive);
    /* A pair's padding counts towards its length, so those take the long way. */
    return arguments->collective == GYRE_BARRIER ||
           (*bytes && gyre_extent_of(arguments->receive.type) == (ptrdiff_t)arguments->receive.type->super.size);
}

void gyre_describe_signature(const gyre_arguments_t *arguments, gyre_form_t form, gyre_call_t *call)
{
    describe_signature(arguments, form, call);
}

bool gyre_describe(const gyre_arguments_t *arguments, gyre_form_t form, gyre_call_t *call)
{
    const gyre_traits_t *traits = &gyre_traits[arguments->collective];
    gyre_roles_t roles = gyre_roles_of(arguments);
    context_t context = {.layouts = gyre_pointer_cuda_is_up(), .padded = describe_signature(arguments, form, call)};
    call->in_place = roles.in_place;
    if (traits->reduces || arguments->collective == GYRE_BCAST)
        fill_reduction(&context, arguments, roles, call);
    else
        fill_movement(&context, arguments, roles, call);
    gyre_buffer_measure(&call->buffer[GYRE_INPUT]);
    gyre_buffer_measure(&call->buffer[GYRE_OUTPUT]);
    call->displaced = context.displaced;
    call->sig.bytes = bytes_known_to_all(call);
    return !context.failed;
}
