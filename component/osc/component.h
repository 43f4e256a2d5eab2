/* gyre's osc component, which serves one-sided calls on device memory. */
#pragma once

#include <stdbool.h>

/* From the coll component's init_query. The osc framework is open by then, and later finalises it like its own. */
void gyre_osc_install(void);

/* Does device memory work in one-sided calls? */
bool gyre_osc_is_installed(void);
