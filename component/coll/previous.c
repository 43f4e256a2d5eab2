/* Call the module that had a slot before gyre. */
#include "component/coll/previous.h"

#include "component/coll/args/describe.h"
#include "component/coll/tags.h"
#include "component/common/repairs.h"

#define PASS(type, name, member) arguments->member,
#define CALL(function, which, prototype, ...)                                                                          \
    case which:                                                                                                        \
        result = previous->coll_##function(GYRE_PROTOTYPE_##prototype(PASS) __VA_ARGS__,                               \
                                           previous->coll_##function##_module);                                        \
        break;

static void hide(gyre_side_t *side, void *stand_in)
{
    gyre_memory_t memory;
    if (side->buffer && side->buffer != MPI_IN_PLACE &&
        gyre_pointer_classify((uintptr_t)side->buffer, &memory) == CUDA_SUCCESS && memory.kind != GYRE_MEMORY_HOST)
        side->buffer = stand_in;
}

/* A CUDA-aware Open MPI looks up even an empty buffer. UCC picks its transport by it. */
const gyre_arguments_t *gyre_previous_hide_unused(const gyre_arguments_t *arguments, const gyre_call_t *call,
                                                  gyre_arguments_t *copy)
{
    static max_align_t stand_ins[2]; /* libnbc takes equal pointers for MPI_IN_PLACE */
    bool reads = call->buffer[GYRE_INPUT].bytes > 0, writes = call->buffer[GYRE_OUTPUT].bytes > 0;
    if (!gyre_process.cuda_aware_mpi || (reads && writes) || !gyre_pointer_cuda_is_up())
        return arguments;
    *copy = *arguments;
    if (!reads)
        hide(&copy->send, &stand_ins[GYRE_INPUT]);
    if (!writes && !(reads && gyre_reads_receive_buffer(arguments, call)))
        hide(&copy->receive, &stand_ins[GYRE_OUTPUT]);
    return copy;
}

/* coll/tuned picks an allgatherv's algorithm from the receive counts and the size of the *send* type, so ranks whose
 * types differ pick different ones and hang. In place, it looks at the receive type alone. */
static bool misleads_tuned(const gyre_arguments_t *arguments)
{
    return arguments->collective == GYRE_ALLGATHERV && !OMPI_COMM_IS_INTER(arguments->comm) &&
           arguments->send.buffer != MPI_IN_PLACE &&
           arguments->send.type->super.size != arguments->receive.type->super.size;
}

static int place_own_block(gyre_arguments_t *arguments)
{
    gyre_side_t send = arguments->send, receive = arguments->receive;
    int rank = ompi_comm_rank(arguments->comm);
    ptrdiff_t offset = gyre_displacement_at(receive.displacements, rank) * gyre_extent_of(receive.type);
    arguments->send.buffer = MPI_IN_PLACE;
    return ompi_datatype_sndrcv(send.buffer, send.count, send.type,
                                (void *)((uintptr_t)receive.buffer + (uintptr_t)offset),
                                (int)gyre_count_at(receive.counts, rank), receive.type);
}

static inline const gyre_arguments_t *comparable(const gyre_arguments_t *arguments, gyre_arguments_t *copy)
{
    if (arguments->op != MPI_MIN && arguments->op != MPI_MAX)
        return arguments;
    ompi_datatype_t *type = gyre_arithmetic_comparable(arguments->receive.type);
    if (type == arguments->receive.type)
        return arguments;
    *copy = *arguments;
    copy->receive.type = type;
    return copy;
}

static inline void keep_tags_apart(gyre_module_t *module)
{
    if (module->mpi.comm->c_nbc_tag < gyre_tags_last_single)
        gyre_tags_start_over(module);
}

int gyre_previous_blocking(gyre_module_t *module, const gyre_arguments_t *arguments)
{
    if (misleads_tuned(arguments)) {
        gyre_arguments_t in_place = *arguments;
        int result = place_own_block(&in_place);
        return result == OMPI_SUCCESS ? gyre_previous_blocking(module, &in_place) : result;
    }
    /* The previous module holds its slot again meanwhile. han, when it gives up on a communicator, puts its own
     * predecessor in the slots that it holds and calls what it finds there. */
#define BLOCKING(name, which, prototype)                                                                               \
    case which: {                                                                                                      \
        __auto_type function = slots->coll_##name;                                                                     \
        mca_coll_base_module_t *owner = slots->coll_##name##_module;                                                   \
        slots->coll_##name = previous->coll_##name;                                                                    \
        slots->coll_##name##_module = previous->coll_##name##_module;                                                  \
        OBJ_RETAIN(slots->coll_##name##_module);                                                                       \
        result = slots->coll_##name(GYRE_PROTOTYPE_##prototype(PASS) arguments->comm, slots->coll_##name##_module);    \
        previous->coll_##name = slots->coll_##name;                                                                    \
        previous->coll_##name##_module = slots->coll_##name##_module;                                                  \
        OBJ_RELEASE(slots->coll_##name##_module);                                                                      \
        slots->coll_##name = function;                                                                                 \
        slots->coll_##name##_module = owner;                                                                           \
        break;                                                                                                         \
    }
    gyre_arguments_t copy;
    arguments = comparable(arguments, &copy);
    mca_coll_base_comm_coll_t *previous = &module->previous, *slots = module->mpi.comm->c_coll;
    int result = OMPI_ERR_NOT_SUPPORTED;
    keep_tags_apart(module);
    gyre_previous_depth++;
    switch (arguments->collective) {
        GYRE_ENTRY_POINTS(BLOCKING)
    default:
        result =
            previous->coll_reduce_local(arguments->send.buffer, arguments->receive.buffer, arguments->receive.count,
                                        arguments->receive.type, arguments->op, previous->coll_reduce_local_module);
    }
    gyre_previous_depth--;
    return result;
}

/* libnbc skips an empty exchange in place without counting it, and its tags then differ from the other ranks'. */
static const gyre_arguments_t *counted(const gyre_arguments_t *arguments, gyre_arguments_t *copy)
{
    if ((arguments->collective != GYRE_ALLTOALLV && arguments->collective != GYRE_ALLTOALLW) ||
        arguments->send.buffer != MPI_IN_PLACE)
        return arguments;
    for (int rank = 0; rank < ompi_comm_size(arguments->comm); rank++)
        if (gyre_count_at(arguments->receive.counts, rank))
            return arguments;
    *copy = *arguments;
    copy->send = arguments->receive;
    copy->send.buffer = copy; /* never read: it only has to differ from the receive buffer */
    return copy;
}

int gyre_previous_nonblocking(gyre_module_t *module, const gyre_arguments_t *arguments, ompi_request_t **request)
{
#define NONBLOCKING(name, which, prototype) CALL(i##name, which, prototype, arguments->comm, request)
    gyre_arguments_t copy;
    arguments = comparable(counted(arguments, &copy), &copy);
    const mca_coll_base_comm_coll_t *previous = &module->previous;
    int result = OMPI_ERR_NOT_SUPPORTED;
    keep_tags_apart(module);
    gyre_previous_depth++;
    switch (arguments->collective) {
        GYRE_ENTRY_POINTS(NONBLOCKING)
    default:
        break;
    }
    gyre_previous_depth--;
    return result;
}

int gyre_previous_persistent(gyre_module_t *module, const gyre_arguments_t *arguments, ompi_info_t *info,
                             ompi_request_t **request)
{
#define PERSISTENT(name, which, prototype) CALL(name##_init, which, prototype, arguments->comm, info, request)
    gyre_arguments_t copy;
    arguments = comparable(counted(arguments, &copy), &copy);
    const mca_coll_base_comm_coll_t *previous = &module->previous;
    int result = OMPI_ERR_NOT_SUPPORTED, single_tag = gyre_tags_begin_persistent(module, arguments->comm);
    gyre_previous_depth++;
    switch (arguments->collective) {
        GYRE_ENTRY_POINTS(PERSISTENT)
    default:
        break;
    }
    gyre_previous_depth--;
    gyre_tags_end_persistent(module, single_tag);
    return result;
}

bool gyre_previous_has_fixed_tags(const gyre_module_t *module, gyre_collective_t collective)
{
#define BLOCKING_OWNER(name, which, prototype) [which] = module->previous.coll_##name##_module,
    const mca_coll_base_module_t *owners[GYRE_COLLECTIVES] = {GYRE_ENTRY_POINTS(BLOCKING_OWNER)};
    const char *name = owners[collective]->super.obj_class->cls_name;
    return strcmp(name, "mca_coll_tuned_module_t") == 0 || strcmp(name, "mca_coll_basic_module_t") == 0;
}

/* Open MPI disables only the modules that still have a slot, and some free memory then. The communicator's list of
 * modules keeps them alive until after this. */
void gyre_previous_disable(gyre_module_t *module)
{
#define OWNER(function) module->previous.coll_##function##_module,
#define OWNERS(name, which, prototype) OWNER(name) OWNER(i##name) OWNER(name##_init)
    mca_coll_base_module_t *owners[] = {GYRE_ENTRY_POINTS(OWNERS) OWNER(reduce_local)};
    size_t count = sizeof owners / sizeof(mca_coll_base_module_t *);
    for (size_t i = 0; i < count; i++) {
        mca_coll_base_module_t *owner = owners[i];
        if (!owner || !owner->coll_module_disable)
            continue;
        for (size_t later = i; later < count; later++)
            owners[later] = owners[later] == owner ? NULL : owners[later];
        owner->coll_module_disable(owner, module->mpi.comm);
    }
}
