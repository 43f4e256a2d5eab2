/* What each rank puts out by itself. All of it is safe on any thread, but for opening and closing. */
#pragma once

#include "component/insight/event.h"

/* report.c: coll_gyre_report */
void gyre_report_write(int rank);

/* timeline.c: coll_gyre_timeline */
void gyre_timeline_open(int rank);
void gyre_timeline_add(const gyre_event_t *event);
void gyre_timeline_close(void);

/* prometheus.c: coll_gyre_prometheus. Refreshing writes the file if it is due at that time on gyre's clock. */
void gyre_prometheus_open(int rank);
void gyre_prometheus_refresh(uint64_t now);
void gyre_prometheus_close(void);

/* variables.c: MPI_T. `wanted` is called whenever a tool takes a handle on a variable that needs calls counted. */
void gyre_variables_register(const mca_base_component_t *component, void (*wanted)(void));
