/* The way down to the modules that had the slots before gyre. */
#pragma once

#include "component/coll/module.h"

/* While a thread is in these, gyre_previous_depth counts. */
int gyre_previous_blocking(gyre_module_t *module, const gyre_arguments_t *arguments);
int gyre_previous_nonblocking(gyre_module_t *module, const gyre_arguments_t *arguments, ompi_request_t **request);
int gyre_previous_persistent(gyre_module_t *module, const gyre_arguments_t *arguments, ompi_info_t *info,
                             ompi_request_t **request);
/* The arguments, or a copy in which host addresses stand for the device buffers that the call does not touch. */
const gyre_arguments_t *gyre_previous_hide_unused(const gyre_arguments_t *arguments, const gyre_call_t *call,
                                                  gyre_arguments_t *copy);

/* Does the blocking call go to a module that draws no tags, so that it may pass nonblocking calls? */
bool gyre_previous_has_fixed_tags(const gyre_module_t *module, gyre_collective_t collective);

void gyre_previous_disable(gyre_module_t *module);
