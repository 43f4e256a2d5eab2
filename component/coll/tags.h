/* gyre's tags, and those of the modules below it. */
#pragma once

#include "component/coll/module.h"

/* Once the process has its PML. */
void gyre_tags_divide(void);

/* Before a single call to the previous module, if the communicator's counter has passed the last tag for those. */
void gyre_tags_start_over(gyre_module_t *module);
extern int gyre_tags_last_single;

/* The tag that libnbc would draw for a persistent request. */
int gyre_tags_draw_persistent(gyre_module_t *module);

/* Around the making of the previous module's persistent request. The second takes the first's result. An alias of the
 * module's communicator keeps the tag that it has. */
int gyre_tags_begin_persistent(gyre_module_t *module, ompi_communicator_t *comm);
void gyre_tags_end_persistent(gyre_module_t *module, int single);
