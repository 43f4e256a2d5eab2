/* One read or write of a file, which Open MPI makes on a copy of the device buffer in host memory. */
#pragma once

#include "component/common/buffer.h"

#include "ompi/file/file.h"

/* What the io module gets. */
typedef struct {
    void *buffer;
    int count;
    ompi_datatype_t *type;
} gyre_file_data_t;

typedef struct gyre_file_transfer gyre_file_transfer_t;

/* Points `data` at the copy. *transfer is NULL for host memory, and after an error. That empties `data`, so that the
 * rank can still take part in a collective call. */
int gyre_transfer_begin(gyre_file_transfer_t **transfer, ompi_file_t *file, gyre_collective_t kind, gyre_form_t form,
                        gyre_file_data_t *data);

/* Both take the io module's result, return the call's, and accept NULL. The second puts a request of its own in the
 * place of the module's, and ends the transfer when that one is complete. */
int gyre_transfer_end(gyre_file_transfer_t *transfer, int error);
int gyre_transfer_follow(gyre_file_transfer_t *transfer, int error, ompi_request_t **request);

void *gyre_transfer_memory(const gyre_file_transfer_t *transfer);

/* Waits for those that are being followed on this file. */
void gyre_transfers_drain(const ompi_file_t *file);
void gyre_transfers_stop(void);
