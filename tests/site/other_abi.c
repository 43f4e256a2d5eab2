/* Preloaded, this makes Open MPI look like a release in which a collective module has grown, as it did in 5.0.10. */
#include "component/common/compat.h"

__attribute__((constructor)) static void grow_the_module(void)
{
    mca_coll_base_module_t_class.cls_sizeof += sizeof(void *);
}
