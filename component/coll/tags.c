/* Keep gyre's tags apart from those of the modules below it.
 *
 * libnbc and adapt draw ever lower tags from a counter of the communicator's. It runs on past what the PML can carry,
 * which is 24 bits in UCX, and comes round onto tags that are still in use. So the PML's negative tags are divided, in
 * sixteenths:
 *
 *     0                       8     9                        15     16
 *     │ single calls          │     │ persistent requests    │ gyre │
 *
 * Each part starts over at its end. The gap is for adapt, which takes a tag for each segment of a call. A rank without
 * gyre would draw other tags, so all this holds only where the ranks are alike.
 */
#include "component/coll/tags.h"

#include "component/common/modex.h"

enum { SINGLE_END = 8, PERSISTENT_BEGIN = 9, PERSISTENT_END = 15, PARTS = 16, LEAST_TAGS = 1 << 23 };

_Static_assert(GYRE_RESERVED_TAGS < LEAST_TAGS / PARTS, "gyre's tags must fit in their part");

int gyre_tags_last_single;
static int part;

void gyre_tags_divide(void)
{
    int most = -MCA_COLL_BASE_TAG_NONBLOCKING_END, carried = mca_pml.pml_max_tag;
    part = (carried > most ? most : carried < LEAST_TAGS ? LEAST_TAGS : carried) / PARTS;
    gyre_tags_last_single = -SINGLE_END * part;
    gyre_first_tag = -PERSISTENT_END * part - 1;
}

void gyre_tags_start_over(gyre_module_t *module)
{
    if (gyre_modex_matches(&module->mpi))
        module->mpi.comm->c_nbc_tag = MCA_COLL_BASE_TAG_NONBLOCKING_BASE;
}

static int next_persistent(const gyre_module_t *module)
{
    return module->persistent_tag && module->persistent_tag > gyre_first_tag ? module->persistent_tag
                                                                             : -PERSISTENT_BEGIN * part;
}

int gyre_tags_draw_persistent(gyre_module_t *module)
{
    if (module->mpi.ranks != GYRE_RANKS_ALIKE)
        return ompi_coll_base_nbc_reserve_tags(module->mpi.comm, 1);
    int tag = next_persistent(module);
    module->persistent_tag = tag - 1;
    return tag;
}

int gyre_tags_begin_persistent(gyre_module_t *module, ompi_communicator_t *comm)
{
    if (module->mpi.ranks != GYRE_RANKS_ALIKE || comm != module->mpi.comm)
        return 0;
    int single = comm->c_nbc_tag;
    comm->c_nbc_tag = next_persistent(module);
    return single;
}

void gyre_tags_end_persistent(gyre_module_t *module, int single)
{
    if (single) {
        module->persistent_tag = module->mpi.comm->c_nbc_tag;
        module->mpi.comm->c_nbc_tag = single;
    }
}
