/* coll_gyre_rules: a list of collective:from-to:algorithm. The first rule that fits a call wins. */
#pragma once

#include "coll/algorithms/plan.h"

/* Returns what is wrong with the text, or NULL once its rules are in force. */
const char *gyre_rules_parse(const char *text);
gyre_algorithm_t gyre_rules_apply(gyre_collective_t collective, size_t block_bytes);
