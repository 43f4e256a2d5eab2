/* Pack rings into a graph by a bounded search.
 *
 * A ring grows one edge at a time, and takes the roomiest edge first, then the one to the vertex with the fewest ways
 * on. At a dead end the search backs up, into earlier rings if need be. An unlucky early choice could take very long
 * to undo, so the search starts again several times, breaking ties in another way.
 */
#include "topo/packing.h"

#include <limits.h>
#include <string.h>

#include "base/numbers.h"

/* Effort counts the edges that are looked at. The whole of it takes a few milliseconds. */
enum { ATTEMPTS = 24, EFFORT_PER_ATTEMPT = 8000, FIRST_EFFORT = 160000, WORD_BITS = 64 };

__extension__ typedef unsigned __int128 set_t;

typedef struct {
    gyre_graph_t left;
    set_t next[GYRE_FABRIC_MEMBERS]; /* by vertex: where edges with capacity left lead */
    set_t all;
    uint8_t ring[GYRE_PACKING_RINGS][GYRE_FABRIC_MEMBERS];
    set_t untried[GYRE_PACKING_RINGS * GYRE_FABRIC_MEMBERS / 2]; /* by edge taken so far: what else it could be */
    long effort;
    unsigned attempt;
} search_t;

static set_t only(int vertex)
{
    return (set_t)1 << vertex;
}

static int lowest(set_t set)
{
    return (uint64_t)set ? __builtin_ctzll((uint64_t)set) : WORD_BITS + __builtin_ctzll((uint64_t)(set >> WORD_BITS));
}

static int size_of(set_t set)
{
    return __builtin_popcountll((uint64_t)set) + __builtin_popcountll((uint64_t)(set >> WORD_BITS));
}

static void adjust(search_t *search, int from, int to, int change)
{
    search->left.capacity[from][to] = (uint16_t)(search->left.capacity[from][to] + change);
    if (search->left.capacity[from][to])
        search->next[from] |= only(to);
    else
        search->next[from] &= ~only(to);
}

static int choose(search_t *search, int edge, int from, set_t unvisited)
{
    int best = 0;
    uint64_t best_score = 0;
    for (set_t rest = search->untried[edge]; rest; rest &= rest - 1, search->effort--) {
        int to = lowest(rest);
        uint32_t ways_on = (uint32_t)size_of(search->next[to] & unvisited);
        uint32_t luck = search->attempt * (uint32_t)(edge * GYRE_FABRIC_MEMBERS + to + 1) * 0x9e3779b1U;
        luck = (luck ^ luck >> 15) * 0x85ebca6bU;
        uint64_t score = (uint64_t)search->left.capacity[from][to] << 40 | (uint64_t)(UINT8_MAX - ways_on) << 32 | luck;
        if (score > best_score) {
            best_score = score;
            best = to;
        }
    }
    return best;
}

/* Edge e is number e % size of ring e / size, and leaves the vertex at that place. The last of a ring leads to 0. */
static void run(search_t *search, int wanted, gyre_packing_t *best)
{
    int size = search->left.size;
    set_t unvisited = search->all & ~only(0);
    int edge = 0;
    search->untried[0] = search->next[0];
    while (best->count < wanted && search->effort > 0 && (edge > 0 || search->untried[0])) {
        if (!search->untried[edge]) {
            int to = search->ring[edge / size][edge % size];
            edge--;
            adjust(search, search->ring[edge / size][edge % size], to, 1);
            unvisited = to ? unvisited | only(to) : 0;
            continue;
        }
        int from = search->ring[edge / size][edge % size];
        int to = choose(search, edge, from, unvisited);
        search->untried[edge++] &= ~only(to);
        adjust(search, from, to, -1);
        unvisited = to ? unvisited & ~only(to) : search->all & ~only(0);
        if (edge / size > best->count) {
            best->count = edge / size;
            memcpy(best->ring, search->ring, sizeof best->ring);
        }
        if (best->count < wanted) {
            search->ring[edge / size][edge % size] = (uint8_t)to;
            search->untried[edge] = search->next[to] & (unvisited ? unvisited : only(0));
        }
    }
}

int gyre_graph_degree(const gyre_graph_t *graph)
{
    size_t least = INT_MAX;
    for (int a = 0; a < graph->size; a++) {
        size_t out = 0;
        size_t in = 0;
        for (int b = 0; b < graph->size; b++) {
            out += graph->capacity[a][b];
            in += graph->capacity[b][a];
        }
        least = gyre_min(least, gyre_min(out, in));
    }
    return (int)least;
}

static bool take_ring(gyre_graph_t *left, const uint8_t *ring)
{
    for (int i = 0; i < left->size; i++)
        if (left->capacity[ring[i]][ring[(i + 1) % left->size]] == 0)
            return false;
    for (int i = 0; i < left->size; i++)
        left->capacity[ring[i]][ring[(i + 1) % left->size]]--;
    return true;
}

/* In a large, sparse graph the search can miss the plainest rings of all: those it has, run backwards. */
static void add_reverses(gyre_graph_t *left, int wanted, gyre_packing_t *packing)
{
    int found = packing->count;
    for (int r = 0; r < found; r++)
        take_ring(left, packing->ring[r]);
    for (int r = 0; r < found && packing->count < wanted; r++) {
        uint8_t *ring = packing->ring[packing->count];
        for (int i = 0; i < left->size; i++)
            ring[i] = packing->ring[r][(left->size - i) % left->size];
        packing->count += take_ring(left, ring);
    }
}

void gyre_packing_find(const gyre_graph_t *graph, int wanted, gyre_packing_t *packing)
{
    search_t search;
    size_t room = gyre_min(GYRE_PACKING_RINGS, GYRE_LENGTH(search.untried) / (size_t)graph->size);
    wanted = (int)gyre_min(gyre_min((size_t)wanted, room), (size_t)gyre_graph_degree(graph));
    packing->count = 0;
    memset(search.ring, 0, sizeof search.ring);
    search.all = only(graph->size) - 1;
    for (search.attempt = 0; search.attempt < ATTEMPTS && packing->count < wanted; search.attempt++) {
        search.left = *graph;
        for (int from = 0; from < graph->size; from++) {
            search.next[from] = 0;
            for (int to = 0; to < graph->size; to++)
                search.next[from] |= graph->capacity[from][to] ? only(to) : 0;
        }
        search.effort = search.attempt == 0 ? FIRST_EFFORT : EFFORT_PER_ATTEMPT;
        run(&search, wanted, packing);
        if (search.effort > 0) /* done, or everything has been tried */
            return;
    }
    search.left = *graph;
    add_reverses(&search.left, wanted, packing);
}
