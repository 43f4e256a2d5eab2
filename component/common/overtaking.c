/* Keep messages in order although the program sets mpi_assert_allow_overtaking.
 *
 * That hint is about the program's own messages, but in Open MPI 4 pml/ob1 then reorders the OOB's too, and the
 * segments of the calls that gyre stages. So there the hint is declined, as MPI allows, and MPI_Comm_get_info says so.
 */
#include "component/common/repairs.h"

#include "component/common/modex.h"

static char hint[] = "mpi_assert_allow_overtaking", no[] = "false", yes[] = "true";
static mca_pml_base_module_add_comm_fn_t pml_add_comm;
static opal_key_interest_callback_t *_Atomic pml_answer;

/* A rank that declined would wait for sequence numbers that a rank without gyre does not send. */
static gyre_ompi_info_text_t answer(opal_infosubscriber_t *comm, gyre_ompi_info_text_t key, gyre_ompi_info_text_t value)
{
    bool declines = opal_str_to_bool(value) && gyre_modex_will_match((ompi_communicator_t *)comm);
    return pml_answer(comm, key, declines ? no : value);
}

/* When gyre's module is enabled it is too late, since a faster rank's messages may have come by then. A subscription
 * of gyre's own would add 0.3 us to each new communicator, so it steps into the PML's. */
static int add_comm(ompi_communicator_t *comm)
{
    int result = pml_add_comm(comm);
    opal_key_interest_callback_t **subscriber = gyre_ompi_subscriber(comm, hint);
    if (result != OMPI_SUCCESS || !subscriber || *subscriber == answer)
        return result;
    pml_answer = *subscriber;
    *subscriber = answer;
    if (OMPI_COMM_CHECK_ASSERT_ALLOW_OVERTAKE(comm))
        result = opal_info_set(comm->super.s_info, hint, answer(&comm->super, hint, yes));
    return result;
}

void gyre_overtaking_forbid(void)
{
    if (GYRE_OMPI_COLLECTIVES_OVERTAKE) {
        pml_add_comm = mca_pml.pml_add_comm;
        mca_pml.pml_add_comm = add_comm;
    }
}

void gyre_overtaking_allow(void)
{
    if (mca_pml.pml_add_comm == add_comm)
        mca_pml.pml_add_comm = pml_add_comm;
}
