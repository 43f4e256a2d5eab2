/* The one copy of the settings. */
#include "base/settings.h"

gyre_settings_t gyre_settings;
