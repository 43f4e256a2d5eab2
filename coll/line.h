/* The engine's insides. Everything here needs the engine's lock.
 *
 * The call at the head of a line goes through phases. A phase does what it can without waiting and names the next,
 * mostly by opening a vote. All ranks take the same phases, because they choose them from the tallies alone.
 *
 *     begin ─▶ (cold vote ─▶ warm up) ─▶ ask ─▶ (place) ─▶ plan ─▶ (claim) ─▶ (map) ─▶ run
 *
 * Those in brackets are skipped by a call that repeats an earlier one, which takes one vote and one launch.
 */
#ifndef GYRE_COLL_LINE_H
#define GYRE_COLL_LINE_H

#include "btl/imports.h"
#include "btl/scratch.h"
#include "coll/exchange.h"
#include "coll/roll.h"
#include "coll/watch.h"
#include "kernels/batch.h"

#include <sys/queue.h>

/* GYRE_PENDING to be called again; an error ends the call, and the line for good. */
typedef gyre_status_t gyre_phase_t(gyre_line_t *line);

/* Which GPUs a line's ranks are on, and what follows from that. It never changes, and lines share it. */
typedef struct {
    int references;
    uint64_t stamp;
    gyre_device_t *device;
    gyre_shape_t shape;
    bool may_fuse;
    bool gpudirect;
    int member; /* that launches for this rank */
    int32_t member_rank[GYRE_NODE_RANKS], member_of[GYRE_NODE_RANKS];
    struct {
        gyre_introduction_t introduction;
        uint64_t reach;    /* a bit for each rank of the node whose memory its kernels can use */
        uint64_t unproven; /* those among them that have yet to confirm it */
        gyre_imports_t *imports;
        uint64_t control; /* its control area, as mapped here */
    } peer[GYRE_NODE_RANKS];
    gyre_fabric_t fabric;
} gyre_placement_t;

/* What a group has once a call has voted. */
typedef struct gyre_group_state {
    gyre_line_t *line;
    LIST_HEAD(, gyre_line) persistent;
    uint64_t lines_opened;
    gyre_roll_t *roll;
    /* Once it is warm. */
    gyre_shape_t shape;
    int local, local_size; /* on this node */
    const int32_t *local_ranks;
    gyre_segment_t *segments[GYRE_NODE_RANKS];
    gyre_net_t *net;
} gyre_group_state_t;

/* Where a slot of one of the node's ranks is, for this rank's kernels. */
typedef struct {
    uint64_t base;
    size_t stride; /* between the `depth` chunks that take turns in it; 0 if it is the user's whole buffer */
} gyre_area_t;

/* What this rank knows about one of the node's ranks during a call. */
typedef struct {
    gyre_view_t views[2];
    gyre_claimed_t claimed;
    bool shadowed[2];
    int tender;         /* the rank of the node that fills and empties its shadows, or -1 if it has none */
    uint64_t origin[2]; /* of its buffers, as mapped here */
    gyre_area_t areas[GYRE_SLOTS];
} gyre_peer_t;

typedef struct {
    gyre_recipe_t recipe;
    gyre_schedule_t schedule;
    bool built;
    int widest; /* the most sends and receives in a stage */
    bool waits;
} gyre_prepared_t;

/* A lane within one chunk. */
typedef struct {
    int first, end; /* the steps of the stage in flight */
    uint64_t ticket;
} gyre_cursor_t;

/* Chunks are counted from 0; each number says how many have got that far. */
typedef struct {
    uint32_t chunks, packed, ready, started, done, unpacked;
    uint64_t pack_tickets[GYRE_MAX_DEPTH];
    uint64_t ticket; /* the last of this run */
    bool finishing, stream_dead;
    unsigned polls;
    size_t host_bytes;
    gyre_status_t network;
    gyre_status_t status; /* after a failure the run goes on without kernels, so that no peer hangs */
} gyre_run_state_t;

/* The state of the call at the head of a line. */
typedef struct {
    gyre_device_t *device;
    gyre_export_t offers[2];
    gyre_tally_t asked; /* the result of the call's own vote */
    void *gathered;
    gyre_placement_t *placing;
    gyre_line_t *opening;
    gyre_plan_t plan;
    gyre_prepared_t *prepared;
    bool shadows, tends[2]; /* some rank of the node has one; this rank tends one of the input, of the output */
    bool claimed, fresh, fused, flags_in_data, holds_fusing, net_on_device;
    int contests, fused_blocks;
    bool remaps; /* a peer could not map a buffer, so the call begins again without fresh ones */
    bool leaves; /* the revocable vote in flight, if other ranks are late */
    uint64_t patience_ends, asked_at, epoch;
    uint64_t waiting_since; /* for an idle context, for late ranks, or for the kernels of a broken call */
    size_t device_at[GYRE_SLOTS], tables_at, host_at[GYRE_SLOTS]; /* offsets within the claims */
    gyre_claim_t device_claim, host_claim;
    uint64_t host_address; /* of the host scratch for kernels, if it was pinned with the claim */
    gyre_run_state_t run;
    gyre_watch_t watch;
} gyre_job_t;

enum { GYRE_CACHED_PLANS = 8, GYRE_CACHED_SCHEDULES = 24 };

typedef struct {
    struct {
        gyre_question_t question;
        gyre_plan_t plan;
    } plans[GYRE_CACHED_PLANS];
    gyre_prepared_t schedules[GYRE_CACHED_SCHEDULES];
    unsigned plans_added, schedules_added;
} gyre_cache_t;

struct gyre_line {
    gyre_group_t *group;
    gyre_group_state_t *state;
    TAILQ_ENTRY(gyre_line) in_busy;
    LIST_ENTRY(gyre_line) in_persistent;
    bool busy, persistent; /* it is in those lists */
    uint64_t serial;       /* 0 for the group's own */
    uint64_t entered;
    gyre_status_t broken;

    gyre_call_t *call, *last_call;
    gyre_phase_t *phase, *after_vote;
    bool needs_courier; /* for its next phase */
    bool inside_mpi;    /* is the thread that advances it */
    gyre_job_t job;

    gyre_ballot_t ballot; /* this rank's next */
    gyre_tally_t tally;   /* the last vote's result */
    uint64_t round;       /* votes that were opened */
    bool side, turns;     /* of the boards, for this round's ballots; and whether the next round takes the other */
    int counted;
    gyre_exchange_t exchange;

    /* Once it is warm. By place on the node: */
    gyre_board_t *boards[GYRE_NODE_RANKS];
    gyre_peer_t *peers;
    uint64_t runs;
    gyre_placement_t *placement;
    gyre_cache_t *cache;
    gyre_cursor_t (*cursors)[GYRE_MAX_LANES]; /* by chunk in flight */
    gyre_transfer_t **transfers;              /* by chunk in flight, lane, and step of the stage */
    size_t transfer_room;
};

extern gyre_totals_t gyre_totals;

/* line.c: the life of a line. */
gyre_group_state_t *gyre_group_state(gyre_group_t *group); /* made if need be; NULL if out of memory */
gyre_line_t *gyre_line_new(gyre_group_t *group);
size_t gyre_line_make_board(gyre_line_t *line); /* its offset, or 0 */
void gyre_line_attach(gyre_line_t *line, int local, size_t offset);
void gyre_line_free(gyre_line_t *line);
void gyre_group_state_free(gyre_group_t *group);
gyre_status_t gyre_line_finish(gyre_line_t *line, gyre_outcome_t outcome, gyre_status_t status);
void gyre_line_release(gyre_line_t *line); /* all that the call holds, so that it can begin again */
gyre_status_t gyre_line_hand_back(gyre_line_t *line, gyre_reason_t reason, int culprit);
void gyre_line_break(gyre_line_t *line, gyre_status_t status);

/* Number a call that may vote. */
static inline uint64_t gyre_group_count(gyre_group_t *group)
{
    uint64_t number = atomic_load_explicit(&group->entered, memory_order_relaxed) + 1;
    atomic_store_explicit(&group->entered, number, memory_order_relaxed);
    return number;
}

static inline int gyre_line_index(const gyre_line_t *line)
{
    return line->serial ? (int)((line->serial - 1) % (GYRE_NETWORK_LINES - 1)) + 1 : 0;
}

static inline gyre_listed_block_t *gyre_line_listed(const gyre_line_t *line, int local, int slot)
{
    return line->boards[local]->table + (size_t)slot * (size_t)line->group->courier.size;
}

static inline gyre_status_t gyre_line_go(gyre_line_t *line, gyre_phase_t *phase)
{
    line->phase = phase;
    return GYRE_OK;
}

/* policy.c: does this call vote? If not, it has its reason. Asked once for each call, in order. */
bool gyre_policy_votes(gyre_group_t *group, gyre_call_t *call);
bool gyre_policy_is_small_remote(const gyre_group_t *group, size_t bytes);

/* May Open MPI let some rank finish this call before another has entered it? And is this rank one of those? */
bool gyre_policy_may_be_eager(const gyre_call_t *call);
bool gyre_policy_leaves_early(const gyre_group_t *group, const gyre_call_t *call);

/* vote.c: clear the ballot, fill it, and open the vote; `next` then finds the tally and the node's ballots. */
gyre_ballot_t *gyre_vote_prepare(gyre_line_t *line, gyre_reason_t reason);
gyre_status_t gyre_vote_open(gyre_line_t *line, gyre_phase_t *next);
gyre_status_t gyre_line_exchange(gyre_line_t *line, gyre_phase_t *phase); /* start a phase that uses the courier */
gyre_status_t gyre_vote_open_revocable(gyre_line_t *line, gyre_phase_t *next, bool leaves);
gyre_status_t gyre_vote_decline(gyre_line_t *line, gyre_reason_t reason); /* such a vote; hands the call back */
bool gyre_vote_has_posted(const gyre_line_t *line, int local);

static inline const gyre_ballot_t *gyre_vote_ballot(const gyre_line_t *line, int local)
{
    return &line->boards[local]->posted[line->side].ballot;
}

/* If the last vote gave a reason, ends the call accordingly and returns true. */
bool gyre_vote_refused(gyre_line_t *line);

/* The phases that other files lead to. */
gyre_phase_t gyre_begin, gyre_ask, gyre_decide; /* ask.c */
gyre_phase_t gyre_dispute;                      /* dispute.c */
gyre_phase_t gyre_check_counts;                 /* counts.c */
gyre_phase_t gyre_warm_up, gyre_open_line;      /* warm.c */
gyre_phase_t gyre_place;                        /* placement.c */
gyre_phase_t gyre_prepare;                      /* prepare.c */
gyre_phase_t gyre_claim;                        /* claim.c */
gyre_phase_t gyre_map;                          /* areas.c */
gyre_phase_t gyre_run;                          /* run.c */

/* placement.c */
void gyre_placement_release(gyre_placement_t *placement);
void gyre_placement_finalize(void);

static inline bool gyre_line_launches(const gyre_line_t *line)
{
    return line->placement->member_rank[line->placement->member] == line->group->courier.rank;
}

/* proof.c: write into these peers' inboxes; then, once all have, fetch this rank's. Both return a ticket, which is 0
 * after a failure. The last gives a bit for each rank whose word has come. */
uint64_t gyre_proof_write(const gyre_placement_t *placement, int self, uint64_t peers);
uint64_t gyre_proof_fetch(const gyre_placement_t *placement, int self);
uint64_t gyre_proof_writers(const gyre_placement_t *placement, int self, int local_size);

/* prepare.c */
void gyre_cache_free(gyre_cache_t *cache);

/* shadow.c */
size_t gyre_shadow_bytes(const gyre_line_t *line, int slot); /* for one chunk */
size_t gyre_shadow_table_bytes(const gyre_call_t *call);
void gyre_shadow_upload_tables(gyre_line_t *line, gyre_batch_t *batch);
void gyre_shadow_copy(gyre_line_t *line, gyre_batch_t *batch, int slot, uint32_t chunk,
                      bool outward); /* all it tends */
void gyre_shadow_assign(gyre_line_t *line);
bool gyre_shadow_offer_layout(gyre_line_t *line, int slot);

/* stepped.c: start a chunk's lanes; advance them, which returns whether they are all through; and after the batch is
 * flushed, tell them its ticket. */
void gyre_lanes_start(gyre_line_t *line, uint32_t chunk);
bool gyre_lanes_advance(gyre_line_t *line, gyre_batch_t *batch, uint32_t chunk);
bool gyre_lanes_are_launched(const gyre_line_t *line, uint32_t chunk);
void gyre_lanes_launched(gyre_line_t *line, uint32_t chunk, uint64_t ticket);

static inline bool gyre_line_ticket_is_done(const gyre_line_t *line, uint64_t ticket)
{
    return line->job.run.stream_dead || gyre_ticket_is_done(line->job.device, ticket);
}

/* Whether all that the call has launched has ended, or its stream has failed. */
static inline bool gyre_line_is_quiet(gyre_line_t *line)
{
    gyre_job_t *job = &line->job;
    if (!job->run.ticket || gyre_line_ticket_is_done(line, job->run.ticket))
        return true;
    job->run.stream_dead = gyre_ticket_check(job->device) != GYRE_OK;
    if (job->run.stream_dead)
        job->run.status = GYRE_ERR_CUDA;
    return job->run.stream_dead;
}

/* fused.c: blocks for each lane, or 0 if this rank cannot run the call in one kernel; and the launch. */
enum { GYRE_FUSED_MEMBERS = 16 }; /* the control area has flags for this many */
int gyre_fused_capacity(const gyre_line_t *line);
bool gyre_fused_takes_flags_in_data(const gyre_line_t *line);
void gyre_fused_launch(gyre_line_t *line, gyre_batch_t *batch, bool resumes);

/* keeper.c: the thread that advances nonblocking calls and gives idle memory back. Only starting needs the lock. */
typedef enum { GYRE_KEEPER_KEEP_HOUSE, GYRE_KEEPER_ADVANCE } gyre_chore_t;
void gyre_keeper_start(void);
bool gyre_keeper_runs(void);
void gyre_keeper_rouse(gyre_chore_t chore);
void gyre_keeper_stop(void);

/* house.c: close stale mappings and load postponed kernels, where the context is idle. Takes no lock of the engine's.
 */
void gyre_house_attend(bool at_once);

/* engine.c */
void gyre_engine_lock(void);
void gyre_engine_unlock(void);
bool gyre_engine_was_busy(void); /* since it was last asked */

/* For the keeper, in engine.c and house.c. Each takes the lock. */
typedef enum { GYRE_NOTHING_TO_DO, GYRE_ATTENDED, GYRE_ADVANCING } gyre_demand_t;
gyre_demand_t gyre_engine_background(void);
bool gyre_engine_keep_house(void); /* true while there is something to look after */

#endif
