/* Pack as many rings as will fit into a directed graph whose edges have whole capacities. */
#pragma once

#include "topo/fabric.h"

enum { GYRE_PACKING_RINGS = 36 };

typedef struct {
    int size; /* at least 2 */
    uint16_t capacity[GYRE_FABRIC_MEMBERS][GYRE_FABRIC_MEMBERS];
} gyre_graph_t;

/* Each ring starts at vertex 0, visits every vertex and takes 1 from each edge that it uses. Rings may repeat. */
typedef struct {
    int count;
    uint8_t ring[GYRE_PACKING_RINGS][GYRE_FABRIC_MEMBERS];
} gyre_packing_t;

/* The least that any vertex can send or receive: no more rings than this can fit. */
int gyre_graph_degree(const gyre_graph_t *graph);

/* Finds up to `wanted` rings. The work is bounded by a count and not by a clock, so every rank finds the same. */
void gyre_packing_find(const gyre_graph_t *graph, int wanted, gyre_packing_t *packing);
