/* The chain. Piece by piece, partial results travel up the ranks; the last rank then sends each rank its part.
 *
 *     0 ──▶ 1 ──▶ 2 ──▶ 3       rank r adds its input to what it gets, which is also its scan and its exscan
 *     ▲─────▲─────▲─────┘       (an allreduce's result is passed back from rank to rank instead)
 */
#include "component/coll/chain.h"

#include "base/numbers.h"
#include "base/settings.h"
#include "component/coll/args/describe.h"
#include "component/coll/tags.h"
#include "component/common/modex.h"

#define PIECE_BYTES (256 * GYRE_KIB)

enum { TAG_PAIRS = GYRE_CHAIN_TAGS / 4 }; /* for each of the two kinds of call */

/* Pieces in order, each received, worked on and sent. */
typedef struct {
    size_t at, bytes; /* of the piece in hand */
    enum { IDLE, RECEIVING, SENDING } state;
    gyre_oob_request_t *request;
} stream_t;

struct gyre_chain {
    gyre_oob_t *oob;
    gyre_arguments_t arguments;
    int tag;
    const char *input;
    char *output;
    size_t total, own_begin, own_end; /* bytes of the input, and this rank's part of the result */
    stream_t up, down;
    int owner; /* on the last rank: who gets the piece in hand, whose part ends at owner_end */
    size_t owner_end;
    char *partial, *addend;
};

bool gyre_chain_applies(gyre_module_t *module, const gyre_call_t *call)
{
    return gyre_settings.reproducible && gyre_type_is_floating(call->sig.type) && call->sig.bytes &&
           call->sig.collective != GYRE_REDUCE_LOCAL && module->mpi.oob.size > 2 &&
           call->reason != GYRE_REASON_NESTED && gyre_modex_matches(&module->mpi);
}

static bool scatters(const gyre_chain_t *chain)
{
    return gyre_traits[chain->arguments.collective].many_inputs;
}

static void rewind_chain(gyre_chain_t *chain)
{
    chain->up = chain->down = (stream_t){0};
    chain->owner = -1;
    chain->owner_end = 0;
}

int gyre_chain_tag(gyre_module_t *module, bool persistent)
{
    int pair = (int)(module->chains[persistent]++ % TAG_PAIRS) + persistent * TAG_PAIRS;
    return GYRE_OOB_TAGS + 2 * pair;
}

gyre_chain_t *gyre_chain_new(gyre_module_t *module, const gyre_arguments_t *arguments, int tag)
{
    gyre_chain_t *chain = calloc(1, sizeof *chain);
    if (!chain)
        return NULL;
    *chain = (gyre_chain_t){.oob = &module->mpi.oob, .arguments = *arguments, .tag = tag};
    chain->output = arguments->receive.buffer;
    chain->input = gyre_roles_of(arguments).in_place ? chain->output : arguments->send.buffer;
    for (int rank = 0; rank < (scatters(chain) ? chain->oob->size : 1); rank++) {
        if (rank == chain->oob->rank || !scatters(chain)) {
            chain->own_begin = chain->total;
            chain->own_end = chain->total + gyre_side_bytes(&arguments->receive, rank);
        }
        chain->total += gyre_side_bytes(&arguments->receive, rank);
    }
    size_t piece = gyre_min(chain->total, PIECE_BYTES);
    chain->partial = malloc(2 * piece + 1);
    chain->addend = chain->partial + piece;
    rewind_chain(chain);
    if (chain->partial)
        return chain;
    free(chain);
    return NULL;
}

void gyre_chain_free(gyre_chain_t *chain)
{
    if (chain)
        free(chain->partial);
    free(chain);
}

/* No piece spans two ranks' parts. */
static void cut_piece(gyre_chain_t *chain)
{
    while (scatters(chain) && chain->owner_end == chain->up.at)
        chain->owner_end += gyre_side_bytes(&chain->arguments.receive, ++chain->owner);
    chain->up.bytes = gyre_min(PIECE_BYTES, (scatters(chain) ? chain->owner_end : chain->total) - chain->up.at);
}

/* Who gets a finished piece from the last rank; -1 for nobody. */
static int destination(const gyre_chain_t *chain)
{
    if (scatters(chain))
        return chain->owner;
    if (chain->arguments.collective == GYRE_REDUCE)
        return chain->arguments.root;
    return chain->arguments.collective == GYRE_ALLREDUCE ? chain->oob->size - 2 : -1;
}

/* Adds this rank's input to the piece, and returns where the sum is. */
static const char *add(gyre_chain_t *chain)
{
    const gyre_arguments_t *arguments = &chain->arguments;
    size_t at = chain->up.at, bytes = chain->up.bytes;
    memcpy(chain->addend, chain->input + at, bytes);
    if (chain->oob->rank == 0)
        return chain->addend;
    if (arguments->collective == GYRE_EXSCAN)
        memcpy(chain->output + at, chain->partial, bytes);
    ompi_op_reduce(arguments->op, chain->addend, chain->partial, (int)(bytes / arguments->receive.type->super.size),
                   arguments->receive.type);
    return chain->partial;
}

static gyre_status_t pass_on(gyre_chain_t *chain)
{
    gyre_oob_t *oob = chain->oob;
    stream_t *up = &chain->up;
    const char *sum = add(chain);
    bool last = oob->rank == oob->size - 1;
    int next = last ? destination(chain) : oob->rank + 1;
    gyre_collective_t collective = chain->arguments.collective;
    if (collective == GYRE_SCAN || (last && (collective == GYRE_ALLREDUCE || next == oob->rank)))
        memcpy(chain->output + up->at - chain->own_begin, sum, up->bytes);
    if (next < 0 || next == oob->rank)
        return GYRE_OK;
    return oob->send(oob, next, chain->tag + last, sum, up->bytes, &up->request);
}

static gyre_status_t advance_up(gyre_chain_t *chain)
{
    gyre_oob_t *oob = chain->oob;
    stream_t *up = &chain->up;
    gyre_status_t status = GYRE_OK;
    while (up->at < chain->total && status == GYRE_OK && (status = oob->test(&up->request)) == GYRE_OK) {
        if (up->state == IDLE) {
            cut_piece(chain);
            if (oob->rank > 0)
                status = oob->receive(oob, oob->rank - 1, chain->tag, chain->partial, up->bytes, &up->request);
        } else if (up->state == RECEIVING) {
            status = pass_on(chain);
        } else {
            up->at += up->bytes;
        }
        up->state = up->state == SENDING ? IDLE : up->state + 1;
    }
    return status;
}

/* In place, a piece of the result may land only where the input has been read, so this stays behind the way up. */
static gyre_status_t advance_down(gyre_chain_t *chain)
{
    gyre_oob_t *oob = chain->oob;
    stream_t *down = &chain->down;
    bool relay = chain->arguments.collective == GYRE_ALLREDUCE;
    bool gets =
        scatters(chain) || relay || (chain->arguments.collective == GYRE_REDUCE && chain->arguments.root == oob->rank);
    size_t end = gets && oob->rank < oob->size - 1 ? chain->own_end - chain->own_begin : 0;
    gyre_status_t status = GYRE_OK;
    while (down->at < end && status == GYRE_OK && (status = oob->test(&down->request)) == GYRE_OK) {
        char *piece = chain->output + down->at;
        down->bytes = gyre_min(PIECE_BYTES, end - down->at);
        size_t read = chain->up.at + (chain->up.state == SENDING ? chain->up.bytes : 0);
        if (down->state == IDLE && read < down->at + down->bytes)
            return GYRE_PENDING;
        if (down->state == IDLE)
            status = oob->receive(oob, relay ? oob->rank + 1 : oob->size - 1, chain->tag + 1, piece, down->bytes,
                                  &down->request);
        else if (down->state == SENDING)
            down->at += down->bytes;
        else if (relay && oob->rank > 0)
            status = oob->send(oob, oob->rank - 1, chain->tag + 1, piece, down->bytes, &down->request);
        down->state = down->state == SENDING ? IDLE : down->state + 1;
    }
    return status;
}

gyre_status_t gyre_chain_advance(gyre_chain_t *chain)
{
    gyre_status_t up = advance_up(chain), down = advance_down(chain);
    if (up == GYRE_OK && down == GYRE_OK)
        rewind_chain(chain);
    return up > down ? up : down;
}
