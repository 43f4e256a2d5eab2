/* Find the peers, and attach to their sync blocks. A last vote keeps any rank from giving its block up before its peers
 * have counted themselves on it. */
#include "coll/setup/bootstrap.h"

#include "base/log.h"
#include "base/settings.h"
#include "coll/algorithms/rank_map.h"

#include <stdlib.h>

typedef struct {
    uint64_t node;
    gyre_peer_address_t address;
} info_t;

/* Its offset, or 0. */
static size_t make_sync(gyre_vote_t *vote)
{
    const gyre_team_t *team = vote->team;
    size_t table = 2 * (size_t)team->oob->size * sizeof(gyre_listed_block_t);
    vote->syncs = calloc((size_t)team->local_size, sizeof(gyre_sync_t *));
    size_t offset = vote->syncs ? gyre_shm_allocate(sizeof(gyre_sync_t) + table) : 0;
    if (offset)
        vote->syncs[team->local] = gyre_peer_at(gyre_peer_self(), offset);
    return offset;
}

static void attach(gyre_vote_t *vote, int local, size_t offset)
{
    if (local == vote->team->local || !offset)
        return;
    vote->syncs[local] = gyre_peer_at(vote->team->peers[local], offset);
    vote->syncs[local]->head.users++;
}

static bool find_peers(gyre_team_t *team, const info_t *infos)
{
    const gyre_oob_t *oob = team->oob;
    uint64_t *nodes = malloc((size_t)oob->size * sizeof *nodes);
    for (int rank = 0; nodes && rank < oob->size; rank++)
        nodes[rank] = infos[gyre_exchange_index(oob, rank)].node;
    bool found = nodes && gyre_map_init(&team->map, oob->size, nodes) == GYRE_OK;
    free(nodes);
    if (!found)
        return false;
    int node = team->map.node_of[oob->rank];
    team->local = team->map.local_of[oob->rank];
    team->local_size = gyre_map_node_size(&team->map, node);
    team->local_ranks = team->map.ranks + team->map.first[node];
    found =
        team->local_size <= GYRE_NODE_RANKS && (team->peers = calloc((size_t)team->local_size, sizeof(gyre_peer_t *)));
    for (int local = 0; found && local < team->local_size; local++) {
        const gyre_peer_address_t *address = &infos[gyre_exchange_index(oob, team->local_ranks[local])].address;
        found = address->cookie && (team->peers[local] = gyre_peer_open(address));
    }
    return found;
}

static gyre_status_t gather_addresses(void *state, gyre_vote_t *vote)
{
    gyre_bootstrap_t *bootstrap = state;
    const gyre_oob_t *oob = vote->team->oob;
    info_t *infos = bootstrap->gathered;
    if (!infos) {
        if (!(infos = bootstrap->gathered = calloc((size_t)oob->size, sizeof *infos)))
            return GYRE_ERR_MEMORY;
        const gyre_peer_t *self = gyre_peer_self();
        infos[0].node = gyre_settings.btl == GYRE_BTL_AUTO ? gyre_process.node : (uint64_t)oob->rank;
        if (self)
            infos[0].address = self->address;
    }
    gyre_status_t status = gyre_exchange_gather(&vote->exchange, infos, sizeof *infos);
    if (status == GYRE_OK) {
        uint32_t offset = find_peers(vote->team, infos) ? (uint32_t)make_sync(vote) : 0;
        memcpy(bootstrap->gathered, &offset, sizeof offset);
    }
    return status;
}

static gyre_status_t gather_syncs(void *state, gyre_vote_t *vote)
{
    uint32_t *offsets = ((gyre_bootstrap_t *)state)->gathered;
    const gyre_team_t *team = vote->team;
    gyre_status_t status = gyre_exchange_gather(&vote->exchange, offsets, sizeof *offsets);
    if (status != GYRE_OK)
        return status;
    for (int local = 0; offsets[0] && local < team->local_size; local++)
        attach(vote, local, offsets[gyre_exchange_index(team->oob, team->local_ranks[local])]);
    gyre_vote_prepare(vote, offsets[0] ? GYRE_REASON_NONE : GYRE_REASON_NO_SHARED_MEMORY);
    free(offsets);
    return gyre_vote_open(vote);
}

gyre_status_t gyre_bootstrap_team(gyre_bootstrap_t *bootstrap, gyre_vote_t *vote)
{
    static gyre_vote_step_t *const steps[] = {gather_addresses, gather_syncs, NULL};
    gyre_team_t *team = vote->team;
    gyre_status_t status = gyre_vote_run(vote, steps, &bootstrap->step, bootstrap);
    if (status || (status = gyre_vote_status(vote)))
        return status;
    bootstrap->step = 0;
    team->spans_nodes = team->map.node_count > 1;
    team->warm = true;
    gyre_log(GYRE_LOG_SETUP, "%s is warm: %d ranks on %d nodes", team->oob->name(team->oob), team->oob->size,
             team->map.node_count);
    return GYRE_OK;
}

static gyre_status_t offer_sync(void *state, gyre_vote_t *vote)
{
    const gyre_bootstrap_t *bootstrap = state;
    size_t offset = bootstrap->added ? make_sync(bootstrap->added) : 0;
    gyre_vote_prepare(vote, offset ? bootstrap->reason : GYRE_REASON_NO_MEMORY)->sync_offset = offset;
    return gyre_vote_open(vote);
}

static gyre_status_t attach_syncs(void *state, gyre_vote_t *vote)
{
    if (vote->result.reason)
        return GYRE_FALLBACK;
    for (int local = 0; local < vote->team->local_size; local++)
        attach(((gyre_bootstrap_t *)state)->added, local, gyre_vote_contribution(vote, local)->sync_offset);
    gyre_vote_prepare(vote, GYRE_REASON_NONE);
    return gyre_vote_open(vote);
}

gyre_status_t gyre_bootstrap_queue(gyre_bootstrap_t *bootstrap, gyre_vote_t *vote)
{
    static gyre_vote_step_t *const steps[] = {offer_sync, attach_syncs, NULL};
    return gyre_vote_run(vote, steps, &bootstrap->step, bootstrap);
}

void gyre_bootstrap_undo_queue(gyre_vote_t *vote)
{
    for (int local = 0; vote->syncs && local < vote->team->local_size; local++)
        if (vote->syncs[local])
            vote->syncs[local]->head.users--;
    free(vote->syncs);
}

void gyre_bootstrap_undo_team(gyre_team_t *team)
{
    gyre_net_close(team->net);
    gyre_map_free(&team->map);
    free(team->peers);
}
