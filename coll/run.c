/* Run a call, chunk by chunk.
 *
 *     fill the shadows ─▶ ready ─▶ the schedule's lanes ─▶ done ─▶ empty the output's shadow
 *
 * `ready` and `done` are counts on each rank's board. A chunk starts once all ranks of the node are ready for it and
 * done with the chunk that used its work memory before. The call ends when they have all finished.
 */
#include "base/log.h"
#include "base/numbers.h"
#include "base/settings.h"
#include "coll/line.h"

#define FINISHED UINT32_MAX

enum {
    POLLS_PER_STREAM_CHECK = 1 << 12,
    RUNS_PER_REFRESH = 1 << 16, /* `ready` holds 32 bits of its run's number, and must not lie until they recur */
};

gyre_totals_t gyre_totals;

static void publish(const gyre_line_t *line, _Atomic uint64_t *count, uint32_t chunks)
{
    atomic_store_explicit(count, line->runs << 32 | chunks, memory_order_release);
}

static uint32_t count_of(const gyre_line_t *line, _Atomic uint64_t *count)
{
    uint64_t value = atomic_load_explicit(count, memory_order_acquire);
    return value >> 32 == (uint32_t)line->runs ? (uint32_t)value : 0;
}

static bool tends_any(const gyre_job_t *job)
{
    return job->tends[GYRE_INPUT] || job->tends[GYRE_OUTPUT];
}

/* What this rank fills itself is ready for its own kernels as soon as it is in the stream. */
static bool all_ready(const gyre_line_t *line, uint32_t chunk)
{
    for (int local = 0; line->job.shadows && local < line->state->local_size; local++) {
        int tender = line->peers[local].tender;
        if (tender >= 0 && (tender == line->state->local ? line->job.run.packed
                                                         : count_of(line, &line->boards[tender]->ready)) <= chunk)
            return false;
    }
    return true;
}

static bool all_done(const gyre_line_t *line, uint32_t chunks)
{
    for (int local = 0; local < line->state->local_size; local++)
        if (count_of(line, &line->boards[local]->done) < chunks)
            return false;
    return true;
}

static bool has_room_for(const gyre_line_t *line, uint32_t chunk)
{
    uint32_t depth = (uint32_t)line->job.plan.depth;
    return chunk < line->job.run.chunks && (chunk < depth || all_done(line, chunk - depth + 1));
}

static void flush(gyre_line_t *line, gyre_batch_t *batch)
{
    line->job.run.ticket = gyre_max(line->job.run.ticket, gyre_batch_flush(batch));
}

static bool launches_all(const gyre_line_t *line)
{
    return !line->group->many_nodes && line->placement->fabric.size == 1 && gyre_line_launches(line);
}

/* Where one rank launches all that there is, its stream keeps the order. */
static bool can_empty(const gyre_line_t *line, uint32_t chunk)
{
    if (launches_all(line) && chunk >= line->job.run.done)
        return chunk < line->job.run.started && gyre_lanes_are_launched(line, chunk);
    return all_done(line, chunk + 1);
}

/* One launch empties the output's shadows and fills the input's, and a chunk is ready once it is complete. */
static void tend_shadows(gyre_line_t *line, gyre_batch_t *batch)
{
    gyre_run_state_t *run = &line->job.run;
    uint32_t depth = (uint32_t)line->job.plan.depth, first = run->packed;
    bool operand = line->call->ask.collective == GYRE_REDUCE_LOCAL && line->job.tends[GYRE_OUTPUT];
    for (; run->unpacked < run->packed && can_empty(line, run->unpacked); run->unpacked++)
        gyre_shadow_copy(line, batch, GYRE_OUTPUT, run->unpacked, true);
    if (operand)
        flush(line, batch);
    if (run->packed < run->chunks && run->packed < run->unpacked + depth) {
        gyre_shadow_copy(line, batch, GYRE_INPUT, run->packed, false);
        if (operand)
            gyre_shadow_copy(line, batch, GYRE_OUTPUT, run->packed, false);
        run->packed++;
    }
    flush(line, batch);
    if (run->packed > first)
        run->pack_tickets[first % depth] = run->ticket;
    uint32_t ready = run->ready;
    while (run->ready < run->packed && gyre_line_ticket_is_done(line, run->pack_tickets[run->ready % depth]))
        run->ready++;
    if (run->ready > ready)
        publish(line, &line->boards[line->state->local]->ready, run->ready);
}

static void step_chunks(gyre_line_t *line, gyre_batch_t *batch)
{
    gyre_job_t *job = &line->job;
    gyre_run_state_t *run = &job->run;
    gyre_board_t *board = line->boards[line->state->local];
    while (has_room_for(line, run->started) && all_ready(line, run->started))
        gyre_lanes_start(line, run->started++);
    for (uint32_t chunk = run->done; chunk < run->started; chunk++) {
        if (!gyre_lanes_advance(line, batch, chunk) || chunk != run->done)
            continue;
        for (int i = 0; job->prepared->waits && i < GYRE_MAX_COUNTERS; i++)
            atomic_store_explicit(&board->counters[chunk % (uint32_t)job->plan.depth][i], 0, memory_order_relaxed);
        publish(line, &board->done, ++run->done);
    }
    flush(line, batch);
    for (uint32_t chunk = run->done; chunk < run->started; chunk++)
        gyre_lanes_launched(line, chunk, run->ticket);
}

static int first_failed(const gyre_line_t *line)
{
    for (int local = 0; local < line->state->local_size; local++)
        if (atomic_load_explicit(&line->boards[local]->failed, memory_order_relaxed) == line->runs)
            return local;
    return -1;
}

/* Now and then, look for reasons why this run will never end by itself. */
static gyre_status_t look_for_trouble(gyre_line_t *line)
{
    gyre_line_is_quiet(line); /* which notices a failed stream */
    for (int local = 0; local < line->state->local_size; local++)
        if (line->boards[local]->abandoned && count_of(line, &line->boards[local]->done) != FINISHED)
            return GYRE_ERR_PEER;
    return GYRE_OK;
}

static void count_traffic(const gyre_line_t *line)
{
    const gyre_job_t *job = &line->job;
    uint64_t self = (uint64_t)1 << line->state->local;
    if (line->placement->peer[line->state->local].reach != self)
        gyre_totals.ipc += line->call->buffer[GYRE_INPUT].bytes + line->call->buffer[GYRE_OUTPUT].bytes;
    gyre_totals.shm += job->run.host_bytes;
    gyre_totals.stepped += !job->fused;
    gyre_totals.fused += job->fused;
    gyre_totals.ll += job->flags_in_data;
}

static gyre_status_t end(gyre_line_t *line)
{
    count_traffic(line);
    return gyre_vote_refused(line) ? GYRE_OK : gyre_line_finish(line, GYRE_DONE, GYRE_OK);
}

/* A failure anywhere may have spoilt the result everywhere. Between nodes, it takes a vote to know. */
static gyre_status_t conclude(gyre_line_t *line)
{
    int failed = first_failed(line);
    /* Nothing says that a dead stream's kernel has ended, so there the device keeps the claim and never fuses again. */
    line->job.holds_fusing &= !line->job.run.stream_dead;
    gyre_tally_t *tally = &gyre_vote_prepare(line, failed < 0 ? GYRE_REASON_NONE : GYRE_REASON_CUDA_ERROR)->tally;
    if (failed >= 0)
        tally->culprit = line->state->local_ranks[failed];
    if (line->group->many_nodes)
        return gyre_vote_open(line, end);
    line->tally = *tally;
    return end(line);
}

static gyre_batch_t *open_batch(const gyre_line_t *line, gyre_batch_t *batch)
{
#define BYTES(name, bytes) bytes,
    static const uint16_t element_bytes[] = {GYRE_TYPES(BYTES) 1};
    const gyre_ask_t *ask = &line->call->ask;
    gyre_reduction_t reduction = {GYRE_REDUCTION(ask->type, ask->op), element_bytes[ask->type]};
    gyre_batch_init(batch, line->job.device, reduction, gyre_settings.copy_engines && ask->form != GYRE_BLOCKING);
    batch->status = line->job.run.status;
    batch->links = !launches_all(line);
    return batch;
}

static void close_batch(gyre_line_t *line, const gyre_batch_t *batch)
{
    line->job.run.status = batch->status;
    if (batch->status != GYRE_OK)
        line->boards[line->state->local]->failed = line->runs;
}

/* Has all that this rank launched ended, for good? A fused kernel may have to go on, unless the call has failed. */
static bool has_landed(gyre_line_t *line)
{
    const gyre_job_t *job = &line->job;
    if (!gyre_line_ticket_is_done(line, job->run.ticket))
        return false;
    if (!job->holds_fusing || first_failed(line) >= 0 || !job->device->flags->interrupted)
        return true;
    gyre_log(GYRE_LOG_SETUP, "a fused kernel has waited long for another, and is launched again");
    gyre_batch_t batch;
    gyre_fused_launch(line, open_batch(line, &batch), true);
    flush(line, &batch);
    close_batch(line, &batch);
    return false;
}

static gyre_status_t advance(gyre_line_t *line)
{
    gyre_job_t *job = &line->job;
    gyre_run_state_t *run = &job->run;
    gyre_status_t trouble = ++run->polls % POLLS_PER_STREAM_CHECK ? GYRE_OK : look_for_trouble(line);
    if (trouble != GYRE_OK)
        return trouble;
    if (!run->finishing) {
        gyre_batch_t batch;
        open_batch(line, &batch);
        if (line->state->net)
            gyre_net_progress();
        if (tends_any(job))
            tend_shadows(line, &batch);
        if (run->done < run->chunks)
            step_chunks(line, &batch);
        close_batch(line, &batch);
        if (run->network != GYRE_OK)
            return run->network;
        bool emptied = !job->tends[GYRE_OUTPUT] || run->unpacked == run->chunks;
        bool filled = !tends_any(job) || run->ready == run->chunks;
        run->finishing = run->done == run->chunks && emptied && filled && has_landed(line);
        if (run->finishing) {
            publish(line, &line->boards[line->state->local]->done, FINISHED);
            atomic_store_explicit(&line->boards[line->state->local]->launching, false, memory_order_release);
        }
    }
    if (run->polls == 1) /* the first kernel is on its way, so this is free */
        gyre_exports_check_one();
    return run->finishing && all_done(line, FINISHED) ? conclude(line) : GYRE_PENDING;
}

gyre_status_t gyre_run(gyre_line_t *line)
{
    gyre_job_t *job = &line->job;
    gyre_run_state_t *run = &job->run;
    line->boards[line->state->local]->launching = true;
    for (int local = 0; local < line->state->local_size; local++)
        if (line->boards[local]->abandoned)
            return GYRE_ERR_PEER;
    if (++line->runs % RUNS_PER_REFRESH == 0)
        publish(line, &line->boards[line->state->local]->ready, 0);
    job->device_claim.running = job->host_claim.running = true;
    run->chunks = (uint32_t)gyre_divide_up(job->asked.most[0], job->plan.chunk);
    atomic_store_explicit(&line->call->outcome, GYRE_RUNNING, memory_order_relaxed);
    if (job->fused || job->prepared->schedule.lane_count == 0) {
        run->done = run->started = run->chunks;
        if (!job->fused && tends_any(job))
            publish(line, &line->boards[line->state->local]->done, run->done);
    }
    if (job->holds_fusing || gyre_shadow_table_bytes(line->call)) {
        gyre_batch_t batch;
        open_batch(line, &batch);
        if (job->holds_fusing)
            gyre_fused_launch(line, &batch, false);
        else
            gyre_shadow_upload_tables(line, &batch);
        flush(line, &batch);
        close_batch(line, &batch);
    }
    line->needs_courier = line->group->many_nodes;
    return gyre_line_go(line, advance);
}
