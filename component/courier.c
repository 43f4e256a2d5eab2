/* The courier, on Open MPI's PML and a block of tags that nothing else uses. */
#include "component/module.h"

#include "base/log.h"

enum { MAILBOX_TAG = -5 }; /* Open MPI's own tags start at -7 */

/* A program that uses only sessions has no MPI_COMM_WORLD. */
static ompi_communicator_t *comm_of(gyre_module_t *module, int tag)
{
    bool in_world = tag == GYRE_COURIER_MAILBOX && ompi_mpi_state >= OMPI_MPI_STATE_INIT_COMPLETED;
    return in_world ? &ompi_mpi_comm_world.comm : module->comm;
}

static int tag_of(const gyre_module_t *module, int tag)
{
    return tag == GYRE_COURIER_MAILBOX ? MAILBOX_TAG : module->first_tag - tag;
}

static gyre_status_t check(int result, const char *doing)
{
    if (result == OMPI_SUCCESS)
        return GYRE_OK;
    gyre_warn("Open MPI's transport failed with error %d while %s", result, doing);
    return GYRE_ERR_NETWORK;
}

static gyre_status_t send_letter(gyre_courier_t *courier, int peer, int tag, const void *data, size_t bytes,
                                 gyre_letter_t **letter)
{
    gyre_module_t *module = GYRE_MODULE_OF(courier, group.courier);
    ompi_communicator_t *comm = comm_of(module, tag);
    if (comm != module->comm) {
        opal_process_name_t name = ompi_group_get_proc_name(module->comm->c_local_group, peer);
        *letter = NULL;
        if (name.jobid != OPAL_PROC_MY_NAME.jobid)
            return GYRE_ERR_UNSUPPORTED;
        peer = (int)name.vpid;
    }
    return check(MCA_PML_CALL(isend(data, bytes, MPI_BYTE, peer, tag_of(module, tag), MCA_PML_BASE_SEND_STANDARD, comm,
                                    (ompi_request_t **)letter)),
                 "sending");
}

static gyre_status_t receive_letter(gyre_courier_t *courier, int peer, int tag, void *data, size_t bytes,
                                    gyre_letter_t **letter)
{
    gyre_module_t *module = GYRE_MODULE_OF(courier, group.courier);
    ompi_communicator_t *comm = comm_of(module, tag);
    return check(MCA_PML_CALL(irecv(data, bytes, MPI_BYTE, peer == GYRE_COURIER_ANY ? MPI_ANY_SOURCE : peer,
                                    tag_of(module, tag), comm, (ompi_request_t **)letter)),
                 "receiving");
}

static gyre_status_t test_letter(gyre_letter_t **letter)
{
    ompi_request_t *request = (ompi_request_t *)*letter;
    if (!request)
        return GYRE_OK;
    if (!REQUEST_COMPLETE(request))
        return GYRE_PENDING;
    atomic_thread_fence(memory_order_acquire);
    int result = request->req_status.MPI_ERROR;
    ompi_request_free(&request);
    *letter = NULL;
    return check(result, "delivering a message");
}

static void cancel_letter(gyre_letter_t **letter)
{
    ompi_request_t *request = (ompi_request_t *)*letter;
    *letter = NULL;
    if (request) {
        ompi_request_cancel(request);
        ompi_request_free(&request);
    }
}

static uint64_t process_of(gyre_courier_t *courier, int peer)
{
    return gyre_ompi_process(GYRE_MODULE_OF(courier, group.courier)->comm, peer);
}

static const char *host_of(gyre_courier_t *courier, int peer)
{
    static _Thread_local char name[GYRE_OMPI_HOST_NAME_BYTES];
    gyre_ompi_host_name(ompi_comm_peer_lookup(GYRE_MODULE_OF(courier, group.courier)->comm, peer), name, sizeof name);
    return name;
}

void gyre_courier_init(gyre_module_t *module)
{
    ompi_communicator_t *comm = module->comm;
    module->group.courier = (gyre_courier_t){.rank = ompi_comm_rank(comm),
                                             .size = ompi_comm_size(comm),
                                             .id = gyre_ompi_comm_id(comm),
                                             .send = send_letter,
                                             .receive = receive_letter,
                                             .test = test_letter,
                                             .cancel = cancel_letter,
                                             .process = process_of,
                                             .host = host_of};
}
