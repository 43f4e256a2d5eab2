/* Call the module that had a slot before gyre. */
#include "component/module.h"

_Thread_local int gyre_previous_depth;

#define PASS(type, name, member) arguments->member,
#define CALL(function, which, signature, ...)                                                                          \
    case which:                                                                                                        \
        result = previous->coll_##function(GYRE_SIGNATURE_##signature(PASS) __VA_ARGS__,                               \
                                           previous->coll_##function##_module);                                        \
        break;

int gyre_previous_blocking(gyre_module_t *module, const gyre_arguments_t *arguments)
{
#define BLOCKING(name, which, signature) CALL(name, which, signature, arguments->comm)
    const mca_coll_base_comm_coll_t *previous = &module->previous;
    int result = OMPI_ERR_NOT_SUPPORTED;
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

int gyre_previous_nonblocking(gyre_module_t *module, const gyre_arguments_t *arguments, ompi_request_t **request)
{
#define NONBLOCKING(name, which, signature) CALL(i##name, which, signature, arguments->comm, request)
    const mca_coll_base_comm_coll_t *previous = &module->previous;
    int result = OMPI_ERR_NOT_SUPPORTED;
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
#define PERSISTENT(name, which, signature) CALL(name##_init, which, signature, arguments->comm, info, request)
    const mca_coll_base_comm_coll_t *previous = &module->previous;
    int result = OMPI_ERR_NOT_SUPPORTED;
    gyre_previous_depth++;
    switch (arguments->collective) {
        GYRE_ENTRY_POINTS(PERSISTENT)
    default:
        break;
    }
    gyre_previous_depth--;
    return result;
}

/* Open MPI disables only the modules that still have a slot, and some free memory then. The communicator's list of
 * modules keeps them alive until after this. */
void gyre_previous_disable(gyre_module_t *module)
{
#define OWNER(function) module->previous.coll_##function##_module,
#define OWNERS(name, which, signature) OWNER(name) OWNER(i##name) OWNER(name##_init)
    mca_coll_base_module_t *owners[] = {GYRE_ENTRY_POINTS(OWNERS) OWNER(reduce_local)};
    size_t count = sizeof owners / sizeof(mca_coll_base_module_t *);
    for (size_t i = 0; i < count; i++) {
        mca_coll_base_module_t *owner = owners[i];
        if (!owner || !owner->coll_module_disable)
            continue;
        for (size_t later = i; later < count; later++)
            owners[later] = owners[later] == owner ? NULL : owners[later];
        owner->coll_module_disable(owner, module->comm);
    }
}
