/* Words for each status. */
#include "base/status.h"

const char *gyre_status_text(gyre_status_t status)
{
    static const char *const texts[] = {
        [GYRE_OK] = "success",
        [GYRE_PENDING] = "in progress",
        [GYRE_ERR_MEMORY] = "out of memory",
        [GYRE_ERR_SYSTEM] = "a system call failed",
        [GYRE_ERR_CUDA] = "a CUDA call failed",
        [GYRE_ERR_NETWORK] = "the network failed",
        [GYRE_ERR_INVALID] = "invalid input",
        [GYRE_ERR_UNSUPPORTED] = "not supported",
        [GYRE_ERR_MISMATCH] = "the ranks disagree",
        [GYRE_ERR_RANGE] = "a buffer is too small",
        [GYRE_ERR_TIMEOUT] = "timed out",
        [GYRE_ERR_PEER] = "another rank failed",
        [GYRE_ERR_LOST] = "another rank has died",
        [GYRE_FALLBACK] = "not possible this way",
    };
    return texts[status];
}
