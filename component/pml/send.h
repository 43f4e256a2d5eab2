/* Sends that the PML cannot make by itself. */
#pragma once

#include "component/pml/message.h"

/* A probe reads any message of a token's length, which would end a synchronous send too early. */
static inline bool gyre_send_looks_like_token(size_t count, const ompi_datatype_t *type, mca_pml_base_send_mode_t mode)
{
    return mode == MCA_PML_BASE_SEND_SYNCHRONOUS && count * type->super.size == GYRE_TOKEN_BYTES;
}

/* Starts an inactive message. The PML has it, or its token, on return. Returns an error of Open MPI's or MPI's. */
int gyre_send_start(gyre_message_t *message);
