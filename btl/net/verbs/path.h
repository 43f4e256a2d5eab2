/* A path: one reliable connection from a rail of this rank to a rail of a peer, which carries RDMA writes both ways.
 *
 * Writes on a path complete in order at both ends, so counting them is enough to know the fate of each. The functions
 * that return text return what went wrong, or NULL; after that the path can only be closed.
 */
#pragma once

#include "btl/net/verbs/rails.h"

/* What the other end must know to connect. All zero until the path is open. */
typedef struct {
    uint32_t queue_pair, first_packet;
} gyre_path_end_t;

typedef struct {
    const gyre_verbs_rail_t *rail;
    gyre_verbs_address_t remote;
    gyre_path_end_t end;
    struct ibv_cq *completions;
    struct ibv_qp *queue_pair;
    uint64_t posted, acknowledged; /* our writes */
    uint64_t arrived;              /* the peer's writes that are in our memory */
} gyre_path_t;

const char *gyre_path_open(gyre_path_t *path);
const char *gyre_path_connect(gyre_path_t *path, const gyre_verbs_rails_t *rails, gyre_path_end_t remote);

bool gyre_path_has_room(const gyre_path_t *path);
const char *gyre_path_write(gyre_path_t *path, struct ibv_sge source, uint64_t address, uint32_t key);
const char *gyre_path_poll(gyre_path_t *path);

/* When this returns, the path touches no more memory and its counts are final. */
void gyre_path_close(gyre_path_t *path);
