/* Close the gaps in Open MPI's description of a type. */
#include "component/common/compact.h"

#include "opal/datatype/opal_datatype_internal.h"

static bool append(ompi_datatype_t *type, const opal_datatype_t *part, size_t count)
{
    return opal_datatype_add(&type->super, part, count, (ptrdiff_t)type->super.size, (ptrdiff_t)part->size) ==
           OPAL_SUCCESS;
}

/* The description gets its full length at once: one that grows has no room for the entry that a commit adds. */
static ompi_datatype_t *compact(const dt_elem_desc_t *entry, const dt_elem_desc_t *end)
{
    ompi_datatype_t *type = ompi_datatype_create((int32_t)(end - entry) + 2);
    bool good = type;
    for (; good && entry < end; entry++) {
        if (entry->elem.common.type == OPAL_DATATYPE_LOOP) {
            ompi_datatype_t *body = compact(entry + 1, entry + entry->loop.items);
            good = body && append(type, &body->super, entry->loop.loops);
            if (body)
                OBJ_RELEASE(body);
            entry += entry->loop.items;
        } else if (entry->elem.common.flags & OPAL_DATATYPE_FLAG_DATA) {
            good = append(type, opal_datatype_basicDatatypes[entry->elem.common.type],
                          (size_t)entry->elem.count * entry->elem.blocklen);
        }
    }
    if (good)
        opal_datatype_resize(&type->super, 0, (ptrdiff_t)type->super.size);
    else if (type)
        OBJ_RELEASE(type);
    return good ? type : NULL;
}

ompi_datatype_t *gyre_datatype_compact(ompi_datatype_t *type)
{
    const opal_datatype_t *given = &type->super;
    if (given->flags & OPAL_DATATYPE_FLAG_CONTIGUOUS && given->true_lb == 0 && given->lb == 0 &&
        given->ub == (ptrdiff_t)given->size) {
        OMPI_DATATYPE_RETAIN(type);
        return type;
    }
    ompi_datatype_t *made = compact(given->desc.desc, given->desc.desc + given->desc.used);
    if (!made)
        return NULL;
    /* ROMIO may ask how a type was made, to learn where its bytes lie. */
    const int bytes = (int)gyre_min(given->size, INT_MAX);
    ompi_datatype_set_args(made, 1, (const int *[]){&bytes}, 0, NULL, 1, (ompi_datatype_t *[]){MPI_BYTE},
                           MPI_COMBINER_CONTIGUOUS);
    ompi_datatype_commit(&made);
    return made;
}
