/* Prove that kernels can use a peer's mapping. Behind a translating IOMMU it opens, and writes vanish without an error.
 */
#pragma once

#include "coll/setup/topology.h"

/* Write into the inboxes of this rank's unproven peers; then, once all have, fetch its own. Both return a kernel's
 * sequence number, or 0. */
uint64_t gyre_proof_write(const gyre_topology_t *topology, int self);
uint64_t gyre_proof_fetch(const gyre_topology_t *topology, int self);

/* A bit for each rank whose word has come. */
uint64_t gyre_proof_writers(const gyre_topology_t *topology, int self, int local_size);
