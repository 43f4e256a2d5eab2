/* The wires among a fabric's members: which ones each transfer crosses, and how transfers slow each other on them. */
#pragma once

#include <float.h>

#include "topo/model.h"

/* Costs within this factor of each other are equal but for rounding. */
#define GYRE_COST_ROUNDING 1.0001F

/* A GPU that has members. */
typedef struct {
    int gpu;     /* in the machine, or GYRE_NONE */
    int first;   /* its lowest member */
    int members; /* how many it has */
    int part;    /* where its port to the host plugs in, or GYRE_NONE */
    float port_rate, switch_rate, nvlink_rate, copy_rate;
} gyre_site_t;

typedef struct {
    const gyre_machine_t *machine; /* may be NULL */
    gyre_fabric_t *fabric;
    int site_count;
    gyre_site_t site[GYRE_FABRIC_MEMBERS];
    int site_of[GYRE_FABRIC_MEMBERS]; /* by member */
    bool uniform;                     /* all members reach each other, and alike: within a GPU or over NVSwitch */
    /* Grows with the number and slowness of the wires between two members; the same both ways. */
    float cost[GYRE_FABRIC_MEMBERS][GYRE_FABRIC_MEMBERS];
} gyre_wiring_t;

/* Transfers that run at once, as the sum of their weights on each wire. Each wire counts once for each direction. */
typedef struct {
    float port[GYRE_FABRIC_MEMBERS][2], switch_port[GYRE_FABRIC_MEMBERS][2], part[GYRE_MACHINE_PARTS][2];
    float nvlink[GYRE_FABRIC_MEMBERS][GYRE_FABRIC_MEMBERS];
    float rate;   /* GB/s that a transfer of weight 1 gets, as the fullest wire allows; starts as FLT_MAX */
    int detours;  /* transfers through host memory */
    bool has_pci; /* some transfer is neither within a GPU nor on NVLinks */
} gyre_traffic_t;

/* Also fills in the fabric's size and links. */
void gyre_wiring_make(gyre_wiring_t *wiring, const gyre_machine_t *machine, const gyre_gpu_id_t *members, int count,
                      const bool *reachable, gyre_fabric_t *fabric);

/* GB/s between a site and the memory of its NUMA node. */
float gyre_wiring_host_rate(const gyre_wiring_t *wiring, const gyre_site_t *site);

void gyre_traffic_add(gyre_traffic_t *traffic, const gyre_wiring_t *wiring, int from, int to, float weight);

/* Each fills in its part of the fabric. The trees need the rings. */
void gyre_rings_find(const gyre_wiring_t *wiring);
void gyre_trees_find(const gyre_wiring_t *wiring);
