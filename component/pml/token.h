/* Tokens, and the processes that know them.
 *
 * A message in device memory goes through the PML as a token, with the program's tag and communicator, so that the PML
 * matches it like any other. Only a message at least as long gets one: it then fits any receive that the data fits, and
 * the data overwrites it. Safe on any thread.
 */
#pragma once

#include "component/common/modex.h"

#include "p2p/rendezvous.h"

enum { GYRE_TOKEN_BYTES = 61 }; /* a length that programs rarely send */

typedef union {
    char wire[GYRE_TOKEN_BYTES];
    struct {
        uint64_t secret; /* the receiver's, mixed with what follows */
        uint64_t bytes;
        gyre_peer_address_t sender;
        uint32_t cell;  /* in the sender's segment; 0 if the data follows through the PML at once */
        uint16_t index; /* of the tags for that */
        uint8_t blocking;
        uint8_t remote;       /* the data follows by gyre's network instead */
        uint32_t eager, slot; /* or it is there already: in the receiver's eager buffer of this id, if that is not 0 */
    };
} gyre_token_t;

typedef struct {
    uint64_t secret;   /* 0 if it takes no tokens from this process */
    bool sends_tokens; /* to this one */
    bool has_gyre, same_node, self;
    atomic_bool shares_memory; /* as far as is known */
    gyre_destination_t destination;
} gyre_endpoint_t;

/* The PML's own functions. */
extern mca_pml_base_module_t gyre_pml;

bool gyre_pml_is(const char *name);

/* What this process publishes, once it knows that it will take tokens. */
const gyre_contact_t *gyre_tokens_open(void);
void gyre_tokens_close(void);

/* Of a rank that is no wildcard. The first question about a process reads its modex record. */
gyre_endpoint_t *gyre_endpoint_of(ompi_communicator_t *comm, int rank);

/* Is it for the PML to move this buffer between here and there? */
bool gyre_pml_keeps(const gyre_endpoint_t *endpoint, const gyre_buffer_t *buffer, const void *pointer);

void gyre_token_seal(gyre_token_t *token, const gyre_endpoint_t *endpoint);
bool gyre_token_is_genuine(const gyre_token_t *token);

/* For the data of a message that goes through host memory, and for a receiver to say that it cannot open the cell. */
static inline int gyre_data_tag(unsigned index)
{
    return gyre_first_tag - GYRE_OOB_TAGS - GYRE_CHAIN_TAGS - 2 * (int)index;
}

static inline int gyre_refusal_tag(unsigned index)
{
    return gyre_data_tag(index) - 1;
}
