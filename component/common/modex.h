/* Each process's modex record, carried by PMIx: which gyre it runs, and with which settings. */
#pragma once

#include "component/common/comm.h"

/* A hash of each parameter that must be the same on every rank, and its name. */
enum { GYRE_SHARED_PARAMETERS = 24 };
typedef struct {
    uint16_t hashes[GYRE_SHARED_PARAMETERS];
    const char *names[GYRE_SHARED_PARAMETERS];
} gyre_fingerprint_t;

/* What it takes to send a process tokens. Zeroed, it knows none. */
typedef struct {
    uint64_t secret, node;
    bool cuda_aware;
} gyre_contact_t;

/* Before MPI_Init's fence. `contact` may be NULL. */
void gyre_modex_publish(const mca_base_component_t *component, const gyre_fingerprint_t *settings,
                        const gyre_contact_t *contact);

/* Of a rank that point-to-point calls on the communicator can name. Zeroed for another version, or another job. */
gyre_contact_t gyre_modex_contact(ompi_communicator_t *comm, int rank);

/* Do all ranks run this gyre, with these settings? Asked before a communicator's first vote and before its first
 * nonblocking call. */
bool gyre_modex_matches(gyre_mpi_comm_t *mpi);

/* Will they match? All ranks get the same answer, and nothing is said. */
bool gyre_modex_will_match(ompi_communicator_t *comm);

/* What a process has published under a key, or NULL if it has not. Unlike Open MPI's own look-up, it does not then
 * wait for ever. The caller frees *data. */
int gyre_modex_fetch(const mca_base_component_t *wanted, opal_process_name_t name, void **data, size_t *bytes);
