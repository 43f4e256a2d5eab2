/* The stepped driver: the host does a schedule's waiting, and launches the moves that are ready. No kernel waits. */
#include "base/numbers.h"
#include "coll/places.h"

#define IN_BATCH UINT64_MAX

/* A step's span in one chunk. */
typedef struct {
    size_t unit, bytes;
} measure_t;

/* Bytes of a user's block from `place` to the end of the chunk. */
static inline size_t room_at(const gyre_line_t *line, const gyre_place_t *place, uint32_t chunk, size_t unit)
{
    size_t first = chunk * line->job.plan.chunk, block = gyre_place_block(line, place).bytes;
    size_t length = gyre_min(block - gyre_min(block, first), line->job.plan.chunk);
    return length - gyre_min(length, (size_t)place->unit * unit);
}

static inline measure_t measure(const gyre_line_t *line, const gyre_span_t *span, uint32_t chunk)
{
    int units = line->job.prepared->schedule.units;
    if (span->start.slot >= GYRE_SLOT_SCRATCH) {
        size_t unit = line->job.plan.chunk / (size_t)units;
        return (measure_t){unit, (size_t)span->units * unit};
    }
    size_t length = room_at(line, &span->start, chunk, 0), unit = gyre_unit_bytes(length, units);
    return (measure_t){unit, gyre_min(length - gyre_min(length, (size_t)span->start.unit * unit), span->units * unit)};
}

static void start_move(gyre_line_t *line, gyre_batch_t *batch, const gyre_step_t *step, uint32_t chunk)
{
    measure_t span = measure(line, &step->span, chunk);
    const gyre_place_t *places = line->job.prepared->schedule.places + step->places;
    uint64_t addresses[2 * GYRE_MAX_PLACES];
    int count = 0, host_places = 0;
    for (int i = 0; i < step->sources + step->targets && span.bytes; i++) {
        /* Counts that do not match between ranks must not make a kernel leave a buffer. */
        if (places[i].slot < GYRE_SLOT_SCRATCH)
            span.bytes = gyre_min(span.bytes, room_at(line, &places[i], chunk, span.unit));
        host_places += places[i].slot == GYRE_SLOT_HOST;
        addresses[count] = gyre_place_address(line, &places[i], chunk, span.unit);
        bool onto_itself = step->sources == 1 && i > 0 && addresses[count] == addresses[0];
        count += !onto_itself;
    }
    if (span.bytes && count > step->sources) {
        gyre_batch_move(batch, span.bytes, step->sources, count - step->sources, addresses);
        line->job.run.host_bytes += span.bytes * (size_t)host_places;
    }
}

static void start_transfer(gyre_line_t *line, const gyre_step_t *step, uint32_t chunk, gyre_transfer_t **transfer)
{
    gyre_job_t *job = &line->job;
    measure_t span = measure(line, &step->span, chunk);
    if (span.bytes == 0)
        return;
    const gyre_claim_t *claim = job->net_on_device ? &job->device_claim : &job->host_claim;
    const gyre_place_t *place = &job->prepared->schedule.places[step->places];
    size_t offset =
        claim->offset + (job->net_on_device ? job->device_at : job->host_at)[GYRE_SLOT_NET] +
        (gyre_place_address(line, place, chunk, span.unit) - line->peers[line->state->local].areas[GYRE_SLOT_NET].base);
    int tag = (gyre_line_index(line) * GYRE_MAX_DEPTH + (int)(chunk % (uint32_t)job->plan.depth)) * GYRE_MAX_WIRES +
              step->counter;
    gyre_status_t status = (step->kind == GYRE_STEP_SEND ? gyre_net_send : gyre_net_receive)(
        line->state->net, step->peer, tag, gyre_pool_region(claim->pool), offset, span.bytes, transfer);
    if (status != GYRE_OK)
        job->run.network = status;
}

static _Atomic uint32_t *counter_of(const gyre_line_t *line, int local, uint32_t chunk, const gyre_step_t *step)
{
    return &line->boards[local]->counters[chunk % (uint32_t)line->job.plan.depth][step->counter];
}

/* One lane of one chunk. */
typedef struct {
    uint32_t chunk;
    const gyre_lane_t *lane;
    gyre_cursor_t *cursor;
    gyre_transfer_t **transfers;
} strand_t;

static void start_stage(gyre_line_t *line, gyre_batch_t *batch, const strand_t *strand)
{
    gyre_cursor_t *cursor = strand->cursor;
    gyre_transfer_t **transfer = strand->transfers;
    cursor->first = cursor->end;
    cursor->ticket = 0;
    do {
        const gyre_step_t *step = &strand->lane->steps[cursor->end++];
        if (step->kind == GYRE_STEP_MOVE) {
            start_move(line, batch, step, strand->chunk);
            cursor->ticket = IN_BATCH;
        } else if (step->kind == GYRE_STEP_SIGNAL) {
            int local = line->state->shape.local_of[step->peer];
            atomic_fetch_add_explicit(counter_of(line, local, strand->chunk, step), 1, memory_order_release);
        } else if (step->kind != GYRE_STEP_WAIT) {
            start_transfer(line, step, strand->chunk, transfer++);
        }
    } while (cursor->end < strand->lane->count && !strand->lane->steps[cursor->end].opens_stage);
}

static bool stage_is_complete(gyre_line_t *line, const strand_t *strand)
{
    const gyre_cursor_t *cursor = strand->cursor;
    bool complete = cursor->ticket != IN_BATCH && gyre_line_ticket_is_done(line, cursor->ticket);
    for (int i = 0; strand->transfers && i < line->job.prepared->widest; i++) {
        gyre_status_t status = strand->transfers[i] ? gyre_net_test(&strand->transfers[i]) : GYRE_OK;
        complete &= status != GYRE_PENDING;
        if (status > GYRE_PENDING)
            line->job.run.network = status;
    }
    for (const gyre_step_t *step = strand->lane->steps + cursor->first;
         complete && line->job.prepared->waits && step < strand->lane->steps + cursor->end; step++)
        if (step->kind == GYRE_STEP_WAIT)
            complete = atomic_load_explicit(counter_of(line, line->state->local, strand->chunk, step),
                                            memory_order_acquire) >= (uint32_t)step->value;
    return complete;
}

static gyre_cursor_t *cursors_of(const gyre_line_t *line, uint32_t chunk)
{
    return line->cursors[chunk % (uint32_t)line->job.plan.depth];
}

void gyre_lanes_start(gyre_line_t *line, uint32_t chunk)
{
    memset(cursors_of(line, chunk), 0, (size_t)line->job.prepared->schedule.lane_count * sizeof(gyre_cursor_t));
}

bool gyre_lanes_advance(gyre_line_t *line, gyre_batch_t *batch, uint32_t chunk)
{
    const gyre_prepared_t *prepared = line->job.prepared;
    int lanes = prepared->schedule.lane_count;
    bool through = true;
    for (int i = 0; i < lanes; i++) {
        size_t index = (size_t)(chunk % (uint32_t)line->job.plan.depth) * lanes + i;
        strand_t strand = {chunk, &prepared->schedule.lanes[i], &cursors_of(line, chunk)[i],
                           prepared->widest ? line->transfers + index * prepared->widest : NULL};
        bool complete = false;
        while ((complete = stage_is_complete(line, &strand)) && strand.cursor->end < strand.lane->count)
            start_stage(line, batch, &strand);
        through &= complete;
    }
    return through;
}

bool gyre_lanes_are_launched(const gyre_line_t *line, uint32_t chunk)
{
    const gyre_schedule_t *schedule = &line->job.prepared->schedule;
    for (int i = 0; i < schedule->lane_count; i++)
        if (cursors_of(line, chunk)[i].end < schedule->lanes[i].count)
            return false;
    return true;
}

void gyre_lanes_launched(gyre_line_t *line, uint32_t chunk, uint64_t ticket)
{
    gyre_cursor_t *cursors = cursors_of(line, chunk);
    for (int i = 0; i < line->job.prepared->schedule.lane_count; i++)
        if (cursors[i].ticket == IN_BATCH)
            cursors[i].ticket = ticket;
}
