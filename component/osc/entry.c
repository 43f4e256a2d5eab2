/* Put each call's arguments in one structure. */
#include "component/osc/entry.h"

#include "component/osc/module.h"
#include "component/osc/origin.h"
#include "component/osc/wrapper.h"

static int run(ompi_win_t *win, const gyre_access_t *access)
{
    return gyre_win_is_own(win) ? gyre_origin_access(gyre_win_of(win), access) : gyre_wrapper_access(win, access);
}

#define TARGET_PARAMETERS int rank, ptrdiff_t displacement, int target_count, ompi_datatype_t *target_type
#define RUN(name, target_count_, target_type_, ...)                                                                    \
    run(win, &(gyre_access_t){.kind = name,                                                                            \
                              .target = rank,                                                                          \
                              .displacement = displacement,                                                            \
                              .target_count = target_count_,                                                           \
                              .target_type = target_type_,                                                             \
                              __VA_ARGS__})

static int rput(const void *origin, int count, ompi_datatype_t *type, TARGET_PARAMETERS, ompi_win_t *win,
                ompi_request_t **request)
{
    return RUN(GYRE_PUT, target_count, target_type, .origin = {origin, count, type}, .op = MPI_REPLACE,
               .request = request);
}

static int rget(void *result, int count, ompi_datatype_t *type, TARGET_PARAMETERS, ompi_win_t *win,
                ompi_request_t **request)
{
    return RUN(GYRE_GET, target_count, target_type, .result = {result, count, type}, .op = MPI_NO_OP,
               .request = request);
}

static int raccumulate(const void *origin, int count, ompi_datatype_t *type, TARGET_PARAMETERS, ompi_op_t *op,
                       ompi_win_t *win, ompi_request_t **request)
{
    return RUN(GYRE_ACCUMULATE, target_count, target_type, .origin = {origin, count, type}, .op = op,
               .request = request);
}

static int rget_accumulate(const void *origin, int count, ompi_datatype_t *type, void *result, int result_count,
                           ompi_datatype_t *result_type, TARGET_PARAMETERS, ompi_op_t *op, ompi_win_t *win,
                           ompi_request_t **request)
{
    return RUN(GYRE_GET_ACCUMULATE, target_count, target_type, .origin = {origin, count, type},
               .result = {result, result_count, result_type}, .op = op, .request = request);
}

static int put(const void *origin, int count, ompi_datatype_t *type, TARGET_PARAMETERS, ompi_win_t *win)
{
    return rput(origin, count, type, rank, displacement, target_count, target_type, win, NULL);
}

static int get(void *result, int count, ompi_datatype_t *type, TARGET_PARAMETERS, ompi_win_t *win)
{
    return rget(result, count, type, rank, displacement, target_count, target_type, win, NULL);
}

static int accumulate(const void *origin, int count, ompi_datatype_t *type, TARGET_PARAMETERS, ompi_op_t *op,
                      ompi_win_t *win)
{
    return raccumulate(origin, count, type, rank, displacement, target_count, target_type, op, win, NULL);
}

static int get_accumulate(const void *origin, int count, ompi_datatype_t *type, void *result, int result_count,
                          ompi_datatype_t *result_type, TARGET_PARAMETERS, ompi_op_t *op, ompi_win_t *win)
{
    return rget_accumulate(origin, count, type, result, result_count, result_type, rank, displacement, target_count,
                           target_type, op, win, NULL);
}

static int fetch_and_op(const void *origin, void *result, ompi_datatype_t *type, int rank, ptrdiff_t displacement,
                        ompi_op_t *op, ompi_win_t *win)
{
    return RUN(GYRE_FETCH_AND_OP, 1, type, .origin = {origin, 1, type}, .result = {result, 1, type}, .op = op);
}

static int compare_and_swap(const void *origin, const void *compare, void *result, ompi_datatype_t *type, int rank,
                            ptrdiff_t displacement, ompi_win_t *win)
{
    return RUN(GYRE_COMPARE_AND_SWAP, 1, type, .origin = {origin, 1, type}, .compare = {compare, 1, type},
               .result = {result, 1, type}, .op = MPI_REPLACE);
}

void gyre_osc_entries_install(ompi_osc_base_module_t *module)
{
    module->osc_put = put;
    module->osc_rput = rput;
    module->osc_get = get;
    module->osc_rget = rget;
    module->osc_accumulate = accumulate;
    module->osc_raccumulate = raccumulate;
    module->osc_get_accumulate = get_accumulate;
    module->osc_rget_accumulate = rget_accumulate;
    module->osc_fetch_and_op = fetch_and_op;
    module->osc_compare_and_swap = compare_and_swap;
}
