/* A path: one RC queue pair with a completion queue of its own, which therefore cannot overflow. */
#include "btl/net/verbs/path.h"

#include "base/clock.h"
#include "base/numbers.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum {
    SEND_DEPTH = 64,
    RECEIVE_DEPTH = 256, /* a peer that gets further ahead of our polling is told to wait by the NIC */
    POLL_BATCH = 16,
    RETRIES = 6,           /* Soft-RoCE takes 7 to mean for ever */
    WAIT_FOR_RECEIVER = 7, /* for ever */
    RECEIVER_PAUSE = 12,   /* 0.64 ms */
    HOP_LIMIT = 255,
    PACKET_NUMBERS = 1 << 24,
    FAULT_BYTES = 128,
};

enum { OUR_WRITE, THEIR_WRITE }; /* work request ids */

static const char *failure(const char *step, int error)
{
    static char text[FAULT_BYTES];
    if (error == 0)
        return NULL;
    snprintf(text, sizeof text, "cannot %s: %s", step, strerror(error));
    return text;
}

/* Every write carries an immediate value, only so that it uses up one of these and makes a completion entry. */
static int post_receive(gyre_path_t *path)
{
    struct ibv_recv_wr request = {.wr_id = THEIR_WRITE}, *refused = NULL;
    return ibv_post_recv(path->queue_pair, &request, &refused);
}

static const char *create(gyre_path_t *path)
{
    const gyre_verbs_device_t *device = path->rail->device;
    path->completions = gyre_ibv.create_cq(device->context, SEND_DEPTH + RECEIVE_DEPTH, NULL, NULL, 0);
    if (!path->completions)
        return failure("create a completion queue", errno ? errno : ENOMEM);
    struct ibv_qp_init_attr wanted = {
        .send_cq = path->completions,
        .recv_cq = path->completions,
        .cap = {.max_send_wr = SEND_DEPTH, .max_recv_wr = RECEIVE_DEPTH, .max_send_sge = 1, .max_recv_sge = 1},
        .qp_type = IBV_QPT_RC,
        .sq_sig_all = 1,
    };
    path->queue_pair = gyre_ibv.create_qp(device->domain, &wanted);
    return path->queue_pair ? NULL : failure("create a queue pair", errno ? errno : ENOMEM);
}

const char *gyre_path_open(gyre_path_t *path)
{
    const gyre_verbs_rail_t *rail = path->rail;
    struct ibv_port_attr port;
    if (gyre_verbs_query_port(rail->device->context, rail->address.port, &port) != 0 || port.state != IBV_PORT_ACTIVE)
        return "the port is down";
    const char *fault = create(path);
    if (fault)
        return fault;
    struct ibv_qp_attr initial = {.qp_state = IBV_QPS_INIT,
                                  .port_num = rail->address.port,
                                  .pkey_index = rail->device->ports[rail->address.port - 1].partition,
                                  .qp_access_flags = IBV_ACCESS_REMOTE_WRITE};
    int error = gyre_ibv.modify_qp(path->queue_pair, &initial,
                                   IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    for (int i = 0; i < RECEIVE_DEPTH && error == 0; i++)
        error = post_receive(path);
    if (error != 0)
        return failure("prepare a queue pair", error);

    /* NICs use a queue pair's number again, and must not take an old connection's packets for this one's. */
    uint64_t now = gyre_clock_ns();
    path->end.first_packet = (uint32_t)(gyre_hash(GYRE_HASH_SEED, &now, sizeof now) % PACKET_NUMBERS);
    path->end.queue_pair = path->queue_pair->qp_num;
    return NULL;
}

static struct ibv_ah_attr route(const gyre_path_t *path, const gyre_verbs_rails_t *rails)
{
    const gyre_verbs_address_t *local = &path->rail->address;
    struct ibv_ah_attr way = {.dlid = path->remote.lid, .sl = rails->service_level, .port_num = local->port};
    if (local->global || path->remote.global) {
        way.is_global = 1;
        way.grh.sgid_index = (uint8_t)path->rail->gid_index;
        way.grh.hop_limit = HOP_LIMIT;
        way.grh.traffic_class = rails->traffic_class;
        memcpy(way.grh.dgid.raw, path->remote.gid, sizeof way.grh.dgid.raw);
    }
    return way;
}

const char *gyre_path_connect(gyre_path_t *path, const gyre_verbs_rails_t *rails, gyre_path_end_t remote)
{
    struct ibv_qp_attr receiving = {
        .qp_state = IBV_QPS_RTR,
        .ah_attr = route(path, rails),
        .path_mtu = (enum ibv_mtu)gyre_min(path->rail->address.mtu, path->remote.mtu),
        .dest_qp_num = remote.queue_pair,
        .rq_psn = remote.first_packet,
        .max_dest_rd_atomic = 1,
        .min_rnr_timer = RECEIVER_PAUSE,
    };
    struct ibv_qp_attr sending = {
        .qp_state = IBV_QPS_RTS,
        .sq_psn = path->end.first_packet,
        .max_rd_atomic = 1,
        .retry_cnt = RETRIES,
        .rnr_retry = WAIT_FOR_RECEIVER,
        .timeout = rails->ack_timeout,
    };
    int error = gyre_ibv.modify_qp(path->queue_pair, &receiving,
                                   IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    if (error == 0)
        error = gyre_ibv.modify_qp(path->queue_pair, &sending,
                                   IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT |
                                       IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT);
    return failure("connect", error);
}

bool gyre_path_has_room(const gyre_path_t *path)
{
    return path->posted - path->acknowledged < SEND_DEPTH;
}

const char *gyre_path_write(gyre_path_t *path, struct ibv_sge source, uint64_t address, uint32_t key)
{
    struct ibv_send_wr request = {.wr_id = OUR_WRITE,
                                  .sg_list = &source,
                                  .num_sge = 1,
                                  .opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
                                  .wr.rdma = {.remote_addr = address, .rkey = key}};
    struct ibv_send_wr *refused = NULL;
    path->posted++; /* even if it is refused: then it is a write that is never acknowledged */
    return failure("post a write", ibv_post_send(path->queue_pair, &request, &refused));
}

/* Reads on past an error, since one queue's failure may be listed before the other's last successes. */
static const char *drain(gyre_path_t *path, bool refill)
{
    const char *fault = NULL;
    struct ibv_wc entries[POLL_BATCH];
    int count = POLL_BATCH;
    while (count == POLL_BATCH) {
        count = ibv_poll_cq(path->completions, POLL_BATCH, entries);
        for (int i = 0; i < count; i++) {
            if (entries[i].status != IBV_WC_SUCCESS) {
                fault = fault ? fault : gyre_ibv.wc_status_str(entries[i].status);
            } else if (entries[i].wr_id == OUR_WRITE) {
                path->acknowledged++;
            } else {
                path->arrived++;
                if (refill && !fault)
                    fault = failure("post a receive", post_receive(path));
            }
        }
    }
    return count < 0 ? "cannot poll for completions" : fault;
}

const char *gyre_path_poll(gyre_path_t *path)
{
    return drain(path, true);
}

/* Destroying a queue pair discards its completion entries, so it is stopped first and they are counted. */
void gyre_path_close(gyre_path_t *path)
{
    if (path->queue_pair) {
        struct ibv_qp_attr stopped = {.qp_state = IBV_QPS_ERR};
        gyre_ibv.modify_qp(path->queue_pair, &stopped, IBV_QP_STATE);
        drain(path, false);
        gyre_ibv.destroy_qp(path->queue_pair);
    }
    if (path->completions)
        gyre_ibv.destroy_cq(path->completions);
    path->queue_pair = NULL;
    path->completions = NULL;
}
