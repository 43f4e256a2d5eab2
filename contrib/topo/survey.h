/* All that gyre-topo shows: a machine, the fabric among the chosen GPUs, and the plans that gyre would make for it. */
#pragma once

#include "coll/algorithms/plan.h"
#include "contrib/topo/print_xml.h"
#include "topo/model.h"

enum { GYRE_SURVEY_SIZES = 13, GYRE_LABEL_BYTES = 16, GYRE_NIC_LIST_BYTES = GYRE_MACHINE_NICS * GYRE_NIC_NAME_BYTES };

typedef struct {
    size_t bytes; /* of the largest buffer */
    /* The choice, at GYRE_ALGORITHM_AUTO, and each algorithm if forced. Its depth is 0 if there is no such plan. */
    gyre_plan_t plan[GYRE_ALGORITHMS];
    double bus_rate; /* GB/s of the choice, scaled as nccl-tests does so that it compares with a link's rate */
} gyre_forecast_t;

typedef struct {
    const gyre_machine_t *machine;
    int count; /* of members: one rank on each listed GPU, on each node */
    int gpu[GYRE_FABRIC_MEMBERS];
    int nodes;
    gyre_collective_t collective;
    gyre_fabric_t fabric;
    gyre_forecast_t forecast[GYRE_SURVEY_SIZES];
} gyre_survey_t;

/* Fills in the fabric and the forecasts from the fields above them. */
gyre_status_t gyre_survey_make(gyre_survey_t *survey);

/* nvidia-smi's word for what lies between two members, or between two parts. */
void gyre_survey_label(const gyre_survey_t *survey, int a, int b, char label[GYRE_LABEL_BYTES]);
const char *gyre_survey_pci_label(const gyre_machine_t *machine, int a, int b);

const char *gyre_survey_driver(const gyre_plan_t *plan);
int gyre_survey_numa(const gyre_machine_t *machine, int part);

/* To standard output. */
void gyre_print_text(const gyre_survey_t *survey);
void gyre_print_json(const gyre_survey_t *survey);
void gyre_print_dot(const gyre_machine_t *machine);
