/* The entry points: three forms of each collective, which only put their arguments in one structure. */
#include "component/coll/entry.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and member names */
#define DECLARE(type, name, member) type name,
#define STORE(type, name, member) .member = (__typeof__(((gyre_arguments_t *)0)->member))name,
#define ARGUMENTS(which, prototype)                                                                                    \
    (&(gyre_arguments_t){.collective = which, GYRE_PROTOTYPE_##prototype(STORE).comm = comm})

#define DEFINE(name, which, prototype)                                                                                 \
    static int name(GYRE_PROTOTYPE_##prototype(DECLARE) ompi_communicator_t *comm, mca_coll_base_module_t *module)     \
    {                                                                                                                  \
        return gyre_call_blocking((gyre_module_t *)module, ARGUMENTS(which, prototype));                               \
    }                                                                                                                  \
    static int i##name(GYRE_PROTOTYPE_##prototype(DECLARE) ompi_communicator_t *comm, ompi_request_t **request,        \
                       mca_coll_base_module_t *module)                                                                 \
    {                                                                                                                  \
        return gyre_call_nonblocking((gyre_module_t *)module, ARGUMENTS(which, prototype), request);                   \
    }                                                                                                                  \
    static int name##_init(GYRE_PROTOTYPE_##prototype(DECLARE) ompi_communicator_t *comm, ompi_info_t *info,           \
                           ompi_request_t **request, mca_coll_base_module_t *module)                                   \
    {                                                                                                                  \
        return gyre_call_persistent((gyre_module_t *)module, ARGUMENTS(which, prototype), info, request);              \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

GYRE_ENTRY_POINTS(DEFINE)

static int reduce_local(const void *input, void *output, gyre_count_t count, ompi_datatype_t *type, ompi_op_t *op,
                        mca_coll_base_module_t *base)
{
    gyre_module_t *module = (gyre_module_t *)base;
    return gyre_call_blocking(module, &(gyre_arguments_t){.collective = GYRE_REDUCE_LOCAL,
                                                          .send.buffer = (void *)input,
                                                          .receive = {.buffer = output, .count = count, .type = type},
                                                          .op = op,
                                                          .comm = module->mpi.comm});
}

void gyre_entry_install(gyre_module_t *module)
{
#define TAKE(function) module->super.coll_##function = module->previous.coll_##function ? (function) : NULL;
#define TAKE_ALL(name, which, prototype) TAKE(name) TAKE(i##name) TAKE(name##_init)
    GYRE_ENTRY_POINTS(TAKE_ALL)
    TAKE(reduce_local)
}
