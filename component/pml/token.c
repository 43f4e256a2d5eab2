/* The table of endpoints, and the tokens' secrets. */
#include "component/pml/token.h"

#include "base/settings.h"

#include "ompi/mca/pml/base/base.h"
#include "opal/class/opal_hash_table.h"

#include <sys/random.h>

_Static_assert(2 * GYRE_CELLS <= GYRE_MESSAGE_TAGS, "each cell has two tags");

mca_pml_base_module_t gyre_pml;

static gyre_contact_t own;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static opal_hash_table_t *endpoints; /* by process */

bool gyre_pml_is(const char *name)
{
    return strcmp(mca_pml_base_selected_component.pmlm_version.mca_component_name, name) == 0;
}

const gyre_contact_t *gyre_tokens_open(void)
{
    if (!own.secret && getrandom(&own.secret, sizeof own.secret, GRND_NONBLOCK) != sizeof own.secret)
        own.secret = gyre_clock_ns();
    own.node = gyre_process.node;
    own.cuda_aware = gyre_ompi_is_cuda_aware();
    return &own;
}

void gyre_tokens_close(void)
{
    uint64_t process = 0;
    void *endpoint = NULL;
    if (!endpoints)
        return;
    OPAL_HASH_TABLE_FOREACH(process, uint64, endpoint, endpoints)
    free(endpoint);
    OBJ_RELEASE(endpoints);
    endpoints = NULL;
}

/* Between nodes a CUDA-aware PML gets the program's own receive buffer, where no token may land. */
static void introduce(gyre_endpoint_t *endpoint, ompi_communicator_t *comm, int rank, uint64_t process)
{
    gyre_contact_t theirs = gyre_modex_contact(comm, rank);
    endpoint->has_gyre = theirs.secret != 0;
    endpoint->same_node = theirs.secret && theirs.node == own.node;
    endpoint->self = process == ((uint64_t)OPAL_PROC_MY_NAME.jobid << 32 | OPAL_PROC_MY_NAME.vpid);
    endpoint->secret = endpoint->same_node || !theirs.cuda_aware ? theirs.secret : 0;
    endpoint->sends_tokens = theirs.secret && (endpoint->same_node || !own.cuda_aware);
    endpoint->shares_memory = endpoint->same_node && (gyre_settings.btl == GYRE_BTL_AUTO || endpoint->self);
}

gyre_endpoint_t *gyre_endpoint_of(ompi_communicator_t *comm, int rank)
{
    uint64_t process = gyre_ompi_process(comm, rank);
    gyre_endpoint_t *endpoint = NULL;
    pthread_mutex_lock(&lock);
    if (!endpoints && (endpoints = OBJ_NEW(opal_hash_table_t)))
        opal_hash_table_init(endpoints, 64);
    if (endpoints && opal_hash_table_get_value_uint64(endpoints, process, (void **)&endpoint) != OPAL_SUCCESS &&
        (endpoint = calloc(1, sizeof *endpoint))) {
        introduce(endpoint, comm, rank, process);
        opal_hash_table_set_value_uint64(endpoints, process, endpoint);
    }
    pthread_mutex_unlock(&lock);
    if (!endpoint)
        ompi_mpi_abort(comm, MPI_ERR_NO_MEM);
    return endpoint;
}

/* Open MPI judges memory by the bare pointer, copies a derived type piece by piece, and is unsure of pool and VMM
 * memory. Whether pml/cm's library takes device memory, nobody can tell. */
bool gyre_pml_keeps(const gyre_endpoint_t *endpoint, const gyre_buffer_t *buffer, const void *pointer)
{
    return own.cuda_aware && !endpoint->same_node && buffer->memory.kind == GYRE_MEMORY_PLAIN && !buffer->derived &&
           buffer->first.address == (uintptr_t)pointer && !gyre_pml_is("cm");
}

static uint64_t mix(uint64_t secret, const gyre_token_t *token)
{
    return secret ^ gyre_hash(GYRE_HASH_SEED, &token->bytes, sizeof token->bytes);
}

void gyre_token_seal(gyre_token_t *token, const gyre_endpoint_t *endpoint)
{
    token->secret = mix(endpoint->secret, token);
}

bool gyre_token_is_genuine(const gyre_token_t *token)
{
    return token->secret == mix(own.secret, token);
}
