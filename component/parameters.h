/* The coll_gyre_* parameters, which fill gyre_settings. */
#ifndef GYRE_COMPONENT_PARAMETERS_H
#define GYRE_COMPONENT_PARAMETERS_H

#include "coll/algorithms/plan.h"

/* A bad value gets a message, and the default. */
int gyre_parameters_register(void);

/* The parameters that must be the same on every rank: a hash of each, and their names. */
enum { GYRE_SHARED_PARAMETERS = 16 };
void gyre_parameters_fingerprint(uint16_t hashes[GYRE_SHARED_PARAMETERS]);
const char *gyre_parameters_shared_name(int index);

/* A number of bytes with an optional K, M or G. Returns where it ends, or NULL. */
const char *gyre_parse_bytes(const char *text, size_t *bytes);

/* rules.c: coll_gyre_rules. Returns what is wrong with the text, or NULL once its rules are in force. */
const char *gyre_rules_parse(const char *text);
gyre_algorithm_t gyre_rules_apply(gyre_collective_t collective, size_t block_bytes);

#endif
