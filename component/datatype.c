/* Flatten a datatype into strided runs, once, and keep them with the type. */
#include "component/datatype.h"

#include <pthread.h>

enum { SEGMENTS = 256 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int key = MPI_KEYVAL_INVALID;
static gyre_layout_t *predefined[OMPI_DATATYPE_MPI_MAX_PREDEFINED]; /* these outlive Open MPI's attributes */

static void free_layout(gyre_layout_t *layout)
{
    if (layout)
        free(layout->runs);
    free(layout);
}

static int forget(MPI_Datatype type, int keyval, void *layout, void *unused)
{
    (void)type;
    (void)keyval;
    (void)unused;
    free_layout(layout);
    return MPI_SUCCESS;
}

static bool append(gyre_layout_t *layout, size_t *room, int64_t offset, size_t bytes)
{
    gyre_run_t *run = layout->run_count ? &layout->runs[layout->run_count - 1] : NULL;
    if (run && run->bytes == bytes && (run->count == 1 || offset == run->offset + (int64_t)run->count * run->stride)) {
        run->stride = run->count++ == 1 ? offset - run->offset : run->stride;
    } else {
        if (layout->run_count == *room) {
            gyre_run_t *more = realloc(layout->runs, (*room = 2 * *room + 1) * sizeof *more);
            if (!more)
                return false;
            layout->runs = more;
        }
        layout->runs[layout->run_count++] = (gyre_run_t){offset, 0, bytes, 1, layout->size};
    }
    layout->size += bytes;
    layout->bits |= (unsigned)offset | (unsigned)bytes;
    return true;
}

/* The convertor lists an element's segments, as if it were at address 0, without touching them. */
static bool add_segments(gyre_layout_t *layout, opal_convertor_t *convertor)
{
    size_t room = 0, bytes = 0, listed = 0;
    int64_t offset = 0;
    for (int done = 0; !done;) {
        struct iovec segments[SEGMENTS];
        uint32_t count = SEGMENTS;
        done = opal_convertor_raw(convertor, segments, &count, &listed);
        for (uint32_t i = 0; i < count; i++) {
            if (segments[i].iov_len == 0)
                continue;
            if ((intptr_t)segments[i].iov_base != offset + (int64_t)bytes) {
                if (bytes && !append(layout, &room, offset, bytes))
                    return false;
                offset = (intptr_t)segments[i].iov_base;
                bytes = 0;
            }
            bytes += segments[i].iov_len;
        }
    }
    return append(layout, &room, offset, bytes);
}

static gyre_layout_t *flatten(ompi_datatype_t *type)
{
    gyre_layout_t *layout = calloc(1, sizeof *layout);
    if (!layout)
        return NULL;
    layout->extent = type->super.ub - type->super.lb;
    layout->low = type->super.true_lb;
    layout->high = type->super.true_ub;
    layout->bits = (unsigned)layout->extent;
    opal_convertor_t convertor;
    OBJ_CONSTRUCT(&convertor, opal_convertor_t);
    bool complete = opal_convertor_copy_and_prepare_for_send(ompi_mpi_local_convertor, &type->super, 1, NULL, 0,
                                                             &convertor) == OPAL_SUCCESS &&
                    add_segments(layout, &convertor);
    OBJ_DESTRUCT(&convertor);
    if (complete)
        return layout;
    free_layout(layout);
    return NULL;
}

static gyre_layout_t *find(ompi_datatype_t *type)
{
    if (ompi_datatype_is_predefined(type) && type->id >= 0 && type->id < OMPI_DATATYPE_MPI_MAX_PREDEFINED)
        return predefined[type->id] ? predefined[type->id] : (predefined[type->id] = flatten(type));
    if (key == MPI_KEYVAL_INVALID && PMPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, forget, &key, NULL) != MPI_SUCCESS)
        return NULL;
    gyre_layout_t *layout = NULL;
    int found = 0;
    if (PMPI_Type_get_attr(type, key, (void *)&layout, &found) == MPI_SUCCESS && found)
        return layout;
    layout = flatten(type);
    if (layout && PMPI_Type_set_attr(type, key, layout) == MPI_SUCCESS)
        return layout;
    free_layout(layout);
    return NULL;
}

const gyre_layout_t *gyre_layout_of(ompi_datatype_t *type)
{
    pthread_mutex_lock(&lock);
    const gyre_layout_t *layout = find(type);
    pthread_mutex_unlock(&lock);
    return layout;
}

void gyre_layouts_close(void)
{
    key = MPI_KEYVAL_INVALID;
    for (int id = 0; id < OMPI_DATATYPE_MPI_MAX_PREDEFINED; id++) {
        free_layout(predefined[id]);
        predefined[id] = NULL;
    }
}
