/* Keep a layout with each datatype, and work out its parts when they are first wanted. */
#include "component/common/datatype.h"

#include "base/lock.h"
#include "base/numbers.h"
#include "component/common/typemap.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>

typedef struct {
    gyre_layout_t layout;
    const ompi_datatype_t *type;
    gyre_windows_t windows;
    atomic_bool has_runs, has_windows;
} record_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int record_key = MPI_KEYVAL_INVALID, note_key = MPI_KEYVAL_INVALID;
static record_t *predefined[OMPI_DATATYPE_MPI_MAX_PREDEFINED]; /* these outlive Open MPI's attributes */

static void free_record(record_t *record)
{
    if (record) {
        free(record->layout.runs);
        free(record->windows.window);
    }
    free(record);
}

static int forget(MPI_Datatype type, int keyval, void *record, void *unused)
{
    (void)type;
    (void)keyval;
    (void)unused;
    free_record(record);
    return MPI_SUCCESS;
}

static bool list_runs(const gyre_layout_t *layout)
{
    record_t *record = (record_t *)layout;
    if (!record->has_runs) {
        GYRE_LOCK(&lock);
        record->has_runs = record->has_runs || gyre_typemap_runs(record->type, &record->layout);
    }
    return record->has_runs;
}

static const gyre_windows_t *find_windows(const gyre_layout_t *layout)
{
    record_t *record = (record_t *)layout;
    if (!record->has_windows) {
        GYRE_LOCK(&lock);
        record->has_windows = record->has_windows || gyre_typemap_windows(record->type, &record->windows);
    }
    return record->has_windows ? &record->windows : NULL;
}

static record_t *new_record(const ompi_datatype_t *type)
{
    record_t *record = calloc(1, sizeof *record);
    if (!record)
        return NULL;
    record->type = type;
    record->layout = (gyre_layout_t){.extent = gyre_extent_of(type),
                                     .low = type->super.true_lb,
                                     .high = type->super.true_ub,
                                     .size = type->super.size,
                                     .list = list_runs,
                                     .windows = find_windows};
    return record;
}

static bool have_key(int *key, MPI_Type_delete_attr_function *delete)
{
    return *key != MPI_KEYVAL_INVALID ||
           PMPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, delete, key, NULL) == MPI_SUCCESS;
}

static void *attribute_of(ompi_datatype_t *type, int key)
{
    void *value = NULL;
    int found = 0;
    return PMPI_Type_get_attr(type, key, (void *)&value, &found) == MPI_SUCCESS && found ? value : NULL;
}

static record_t *find(ompi_datatype_t *type)
{
    if (ompi_datatype_is_predefined(type) && type->id >= 0 && type->id < OMPI_DATATYPE_MPI_MAX_PREDEFINED)
        return predefined[type->id] ? predefined[type->id] : (predefined[type->id] = new_record(type));
    if (!have_key(&record_key, forget))
        return NULL;
    record_t *record = attribute_of(type, record_key);
    if (record)
        return record;
    record = new_record(type);
    if (record && PMPI_Type_set_attr(type, record_key, record) == MPI_SUCCESS)
        return record;
    free_record(record);
    return NULL;
}

const gyre_layout_t *gyre_layout_of(ompi_datatype_t *type)
{
    GYRE_LOCK(&lock);
    const record_t *record = find(type);
    return record ? &record->layout : NULL;
}

ompi_datatype_t *gyre_datatype_of_bytes(size_t bytes, ptrdiff_t offset)
{
    ompi_datatype_t *type = NULL, *large = NULL;
    if (bytes <= INT_MAX && offset == 0) {
        ompi_datatype_create_contiguous((int)bytes, MPI_BYTE, &type);
    } else if (ompi_datatype_create_contiguous(GYRE_GIB, MPI_BYTE, &large) == OMPI_SUCCESS) {
        ompi_datatype_create_struct(2, (int[]){(int)(bytes / GYRE_GIB), (int)(bytes % GYRE_GIB)},
                                    (ptrdiff_t[]){offset, offset + (ptrdiff_t)(bytes - bytes % GYRE_GIB)},
                                    (ompi_datatype_t *[]){large, MPI_BYTE}, &type);
        ompi_datatype_destroy(&large);
    }
    if (type)
        ompi_datatype_commit(&type);
    return type;
}

bool gyre_datatype_set_note(ompi_datatype_t *type, void *note)
{
    pthread_mutex_lock(&lock);
    bool keyed = have_key(&note_key, MPI_TYPE_NULL_DELETE_FN);
    pthread_mutex_unlock(&lock);
    return keyed && PMPI_Type_set_attr(type, note_key, note) == MPI_SUCCESS;
}

void *gyre_datatype_note(ompi_datatype_t *type)
{
    return attribute_of(type, note_key);
}

void gyre_layouts_close(void)
{
    record_key = note_key = MPI_KEYVAL_INVALID;
    for (int id = 0; id < OMPI_DATATYPE_MPI_MAX_PREDEFINED; id++) {
        free_record(predefined[id]);
        predefined[id] = NULL;
    }
}
