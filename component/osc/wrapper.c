/* The module gets copies in host memory, which last until a call completes the access. */
#include "component/osc/wrapper.h"

#include "base/lock.h"
#include "base/log.h"
#include "component/common/datatype.h"
#include "component/insight/record.h"

typedef struct staged {
    TAILQ_ENTRY(staged) link;
    uint64_t number;
    int target;
    gyre_rma_side_t side;
    ompi_datatype_t *type, *element; /* the program's, and that of the copy */
    size_t bytes;                    /* to give to the program */
    gyre_host_buffer_t host;
} staged_t;

/* Never freed, but used again, so that they can be found without a lock. */
typedef struct wrapper {
    struct wrapper *next;
    ompi_win_t *_Atomic win;
    ompi_osc_base_module_t below;
    pthread_mutex_t lock; /* for the list */
    TAILQ_HEAD(, staged) staged;
    _Atomic uint64_t count; /* of all that were ever listed */
} wrapper_t;

enum { BUCKETS = 61 };

static wrapper_t *_Atomic buckets[BUCKETS];

static wrapper_t *wrapper_of(const ompi_win_t *win)
{
    wrapper_t *wrapper = buckets[(uintptr_t)win % BUCKETS];
    while (wrapper->win != win)
        wrapper = wrapper->next;
    return wrapper;
}

static int forward(const ompi_osc_base_module_t *below, ompi_win_t *win, const gyre_access_t *a)
{
#define ORIGIN a->origin.address, (int)a->origin.count, a->origin.type
#define RESULT (void *)a->result.address, (int)a->result.count, a->result.type
#define TARGET a->target, a->displacement, a->target_count, a->target_type
#define CALL(name, ...)                                                                                                \
    (a->request ? below->osc_r##name(__VA_ARGS__, win, a->request) : below->osc_##name(__VA_ARGS__, win))
    switch (a->kind) {
    case GYRE_PUT:
        return CALL(put, ORIGIN, TARGET);
    case GYRE_GET:
        return CALL(get, RESULT, TARGET);
    case GYRE_ACCUMULATE:
        return CALL(accumulate, ORIGIN, TARGET, a->op);
    case GYRE_GET_ACCUMULATE:
        return CALL(get_accumulate, ORIGIN, RESULT, TARGET, a->op);
    case GYRE_FETCH_AND_OP:
        return below->osc_fetch_and_op(a->origin.address, (void *)a->result.address, a->target_type, a->target,
                                       a->displacement, a->op, win);
    default:
        return below->osc_compare_and_swap(a->origin.address, a->compare.address, (void *)a->result.address,
                                           a->target_type, a->target, a->displacement, win);
    }
}

static int finish(staged_t *staged, bool delivers)
{
    int error = MPI_SUCCESS;
    if (delivers && staged->side.slot == GYRE_OUTPUT) {
        char *copy = staged->host.memory;
        gyre_elements_convert(staged->element, staged->bytes / staged->element->super.size, copy, copy, true);
        error = gyre_rma_side_copy(&staged->side, staged->bytes, staged->host, 0, true);
    }
    gyre_host_buffer_give_back(&staged->host);
    OMPI_DATATYPE_RELEASE(staged->type);
    if (staged->element)
        OMPI_DATATYPE_RELEASE(staged->element);
    free(staged);
    return error;
}

static ompi_datatype_t *element_of(const gyre_access_t *access, ompi_datatype_t *type, size_t bytes)
{
    if (access->kind != GYRE_PUT && access->kind != GYRE_GET)
        return ompi_datatype_get_single_predefined_type_from_args(type);
    return bytes <= INT_MAX ? MPI_BYTE : gyre_datatype_of_bytes(bytes, 0);
}

/* If the operand is on a device, makes *made, even on failure, and points the operand at that. */
static int stage(const gyre_access_t *access, gyre_rma_operand_t *operand, int slot, staged_t **made)
{
    gyre_rma_side_t side;
    int error = gyre_rma_side_describe(&side, access->kind, slot, operand);
    size_t bytes = gyre_rma_operand_bytes(operand);
    if (slot == GYRE_OUTPUT)
        bytes = gyre_min(bytes, access->target_count * access->target_type->super.size);
    if (error || !side.device || !bytes)
        return error;
    staged_t *staged = *made = malloc(sizeof *staged);
    if (!staged)
        return MPI_ERR_NO_MEM;
    ompi_datatype_t *element = element_of(access, operand->type, bytes);
    *staged = (staged_t){.target = access->target, .side = side, .type = operand->type, element, bytes};
    OMPI_DATATYPE_RETAIN(staged->type);
    if (!element)
        return MPI_ERR_TYPE;
    size_t count = bytes / element->super.size;
    if (count > INT_MAX || !gyre_host_buffer_take(&staged->host, side.device, count * gyre_extent_of(element)))
        return MPI_ERR_NO_MEM;
    *operand = (gyre_rma_operand_t){staged->host.memory, count, element};
    if (slot == GYRE_INPUT && !(error = gyre_rma_side_copy(&side, bytes, staged->host, 0, false)))
        gyre_elements_convert(element, count, staged->host.memory, staged->host.memory, false);
    return error;
}

/* A request could not deliver a result when it completes, so it is complete on return. osc/ucx reads the origin even
 * under MPI_NO_OP. */
static int stage_and_forward(wrapper_t *wrapper, ompi_win_t *win, gyre_access_t access)
{
    enum { ORIGIN_COPY, COMPARE_COPY, RESULT_COPY, COPIES };
    uint64_t began = gyre_record_begin();
    staged_t *copies[COPIES] = {0};
    int error = stage(&access, &access.origin, GYRE_INPUT, &copies[ORIGIN_COPY]);
    error = error ? error : stage(&access, &access.compare, GYRE_INPUT, &copies[COMPARE_COPY]);
    error = error ? error : stage(&access, &access.result, GYRE_OUTPUT, &copies[RESULT_COPY]);
    error = error ? error : forward(&wrapper->below, win, &access);
    staged_t *any = copies[RESULT_COPY] ? copies[RESULT_COPY] : copies[ORIGIN_COPY];
    bool waits = !error && access.request && any;
    if (waits) {
        error = gyre_ompi_wait(access.request, MPI_STATUS_IGNORE);
        *access.request = &ompi_request_empty;
    }
    if (!error && any) {
        any->side.call.reason = GYRE_REASON_HOST_MEMORY;
        gyre_record_single(MPI_COMM_SELF, &any->side.call, GYRE_PATH_STAGED, began);
    }
    GYRE_LOCK(&wrapper->lock);
    for (int i = 0; i < COPIES; i++)
        if (copies[i] && (error || waits)) {
            int failure = finish(copies[i], !error);
            error = error ? error : failure;
        } else if (copies[i]) {
            copies[i]->number = wrapper->count++;
            TAILQ_INSERT_TAIL(&wrapper->staged, copies[i], link);
        }
    return error;
}

static bool is_on_host(const gyre_rma_operand_t *operand)
{
    return !operand->count || gyre_is_surely_on_host(operand->address, operand->count, operand->type);
}

int gyre_wrapper_access(ompi_win_t *win, const gyre_access_t *access)
{
    wrapper_t *wrapper = wrapper_of(win);
    return is_on_host(&access->origin) && is_on_host(&access->compare) && is_on_host(&access->result)
               ? forward(&wrapper->below, win, access)
               : stage_and_forward(wrapper, win, *access);
}

/* The accesses that were listed before the module's call began are complete. */
static int deliver(wrapper_t *wrapper, int target, uint64_t before)
{
    int error = MPI_SUCCESS;
    GYRE_LOCK(&wrapper->lock);
    for (staged_t *staged = TAILQ_FIRST(&wrapper->staged), *next; staged && staged->number < before; staged = next) {
        next = TAILQ_NEXT(staged, link);
        if (target == GYRE_ALL_TARGETS || staged->target == target) {
            TAILQ_REMOVE(&wrapper->staged, staged, link);
            int failure = finish(staged, true);
            error = error ? error : failure;
        }
    }
    return error;
}

/* X(entry, the one to call once anything was staged, parameters, arguments, whose accesses it completes). osc/pt2pt's
 * local flushes cannot be relied on. */
#define COMPLETIONS(X)                                                                                                 \
    X(fence, fence, (int assertion, ompi_win_t *win), (assertion, win), GYRE_ALL_TARGETS)                              \
    X(complete, complete, (ompi_win_t * win), (win), GYRE_ALL_TARGETS)                                                 \
    X(unlock, unlock, (int target, ompi_win_t *win), (target, win), target)                                            \
    X(unlock_all, unlock_all, (ompi_win_t * win), (win), GYRE_ALL_TARGETS)                                             \
    X(flush, flush, (int target, ompi_win_t *win), (target, win), target)                                              \
    X(flush_all, flush_all, (ompi_win_t * win), (win), GYRE_ALL_TARGETS)                                               \
    X(flush_local, flush, (int target, ompi_win_t *win), (target, win), target)                                        \
    X(flush_local_all, flush_all, (ompi_win_t * win), (win), GYRE_ALL_TARGETS)

#define DEFINE(entry, stronger, parameters, arguments, target)                                                         \
    static int wrapped_##entry parameters                                                                              \
    {                                                                                                                  \
        wrapper_t *wrapper = wrapper_of(win);                                                                          \
        uint64_t before = wrapper->count;                                                                              \
        int error = (before ? wrapper->below.osc_##stronger : wrapper->below.osc_##entry)arguments;                    \
        return error || !before ? error : deliver(wrapper, target, before);                                            \
    }
COMPLETIONS(DEFINE) /* NOLINT(bugprone-branch-clone) */

int gyre_wrapper_check_memory(const void *base)
{
    if (gyre_process.cuda_aware_mpi || gyre_is_surely_on_host(base, 1, MPI_BYTE))
        return MPI_SUCCESS;
    gyre_warn("this window cannot hold device memory: run all ranks with gyre and the same settings, and if the window "
              "is dynamic, call cudaSetDevice or cuInit before MPI_Win_create_dynamic");
    return MPI_ERR_RMA_ATTACH;
}

static int wrapped_attach(ompi_win_t *win, void *base, size_t bytes)
{
    int error = bytes ? gyre_wrapper_check_memory(base) : MPI_SUCCESS;
    return error ? error : wrapper_of(win)->below.osc_win_attach(win, base, bytes);
}

static int wrapped_free(ompi_win_t *win)
{
    wrapper_t *wrapper = wrapper_of(win);
    int error = wrapper->below.osc_free(win);
    if (!error) {
        deliver(wrapper, GYRE_ALL_TARGETS, wrapper->count);
        wrapper->win = NULL;
    }
    return error;
}

/* Each window has its own copy of its module's table. */
int gyre_wrapper_install(ompi_win_t *win)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    GYRE_LOCK(&lock);
    wrapper_t *_Atomic *bucket = &buckets[(uintptr_t)win % BUCKETS], *wrapper = *bucket;
    while (wrapper && wrapper->win)
        wrapper = wrapper->next;
    if (!wrapper) {
        if (!(wrapper = malloc(sizeof *wrapper)))
            return MPI_ERR_NO_MEM;
        *wrapper = (wrapper_t){.next = *bucket, .lock = PTHREAD_MUTEX_INITIALIZER};
        TAILQ_INIT(&wrapper->staged);
        *bucket = wrapper;
    }
    ompi_osc_base_module_t *module = win->w_osc_module;
    wrapper->below = *module;
    wrapper->count = 0;
    wrapper->win = win;
#define TAKE(entry, ...) module->osc_##entry = wrapped_##entry;
    COMPLETIONS(TAKE)
    module->osc_win_attach = wrapped_attach;
    module->osc_free = wrapped_free;
    return MPI_SUCCESS;
}
