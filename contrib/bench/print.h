/* Results on standard output, as text or JSON. Only rank 0 calls these. Each line goes out at once, so that a run that
 * dies leaves what it had measured. */
#pragma once

#include "contrib/bench/measure.h"

typedef struct {
    double init, split; /* microseconds */
} gyre_bench_startup_t;

typedef struct {
    const char *table;
    const gyre_bench_cell_t *cell;
    const gyre_bench_result_t *result;
    double ratio; /* of its time to the first contender's; 0 if there is none */
} gyre_bench_row_t;

typedef struct {
    void (*begin)(const gyre_bench_startup_t *startup); /* NULL unless it was measured */
    void (*heading)(const char *table, gyre_collective_t collective, const gyre_bench_group_t *group);
    void (*row)(const gyre_bench_row_t *row);
    void (*end)(size_t bad_cells);
} gyre_bench_printer_t;

extern const gyre_bench_printer_t gyre_bench_text, gyre_bench_json;
