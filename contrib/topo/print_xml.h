/* Write a machine in NCCL's topology format, with gyre's additions. */
#pragma once

#include "topo/model.h"

/* Whether a GPU or a NIC is at or below this part. */
bool gyre_model_is_used(const gyre_machine_t *machine, int part);

/* Writes a file from which gyre_machine_read makes the same machine. */
void gyre_model_write(const gyre_machine_t *machine, FILE *stream);
