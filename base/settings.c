/* The one copy of the settings, the statistics, and what the component knows about the process. */
#include "base/settings.h"

#include "base/stats.h"

gyre_settings_t gyre_settings;
gyre_process_t gyre_process;
gyre_stats_t gyre_stats;
