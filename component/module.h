/* gyre on one communicator, and the way down to the modules that it stands on. */
#ifndef GYRE_COMPONENT_MODULE_H
#define GYRE_COMPONENT_MODULE_H

#include "component/arguments.h"

#include "base/settings.h"
#include "coll/comm.h"

#include <sys/queue.h>

typedef struct {
    mca_coll_base_module_t super;
    ompi_communicator_t *comm;
    gyre_oob_t oob;
    gyre_comm_t engine;
    _Atomic int acquaintance; /* with the other ranks' modex records */
    int first_tag;            /* of gyre's own; 0 until the ranks are known to be alike */
    int persistent_tag;       /* the next for the previous module's persistent requests */
    bool disabled;
    bool needs_one_kind; /* of memory on all ranks, in calls to the previous modules */
    atomic_bool has_failed;
    _Atomic int deferred; /* nonblocking calls that may yet go to the previous module, which must get them in order */
    STAILQ_HEAD(, gyre_request) backlog; /* of those; this and the next three are request.c's */
    int in_window;
    uint64_t window_filled_at, watched_in_pass;
    uint64_t chains[2];                       /* made so far: for single calls, and for persistent requests */
    struct gyre_own_account *_Atomic account; /* of waiting, for the summary */
    mca_coll_base_comm_coll_t previous;
} gyre_module_t;

/* Each communicator's tags: the OOB's, and behind them the chains'. */
enum { GYRE_CHAIN_TAGS = 1 << 18, GYRE_RESERVED_TAGS = GYRE_OOB_TAGS + GYRE_CHAIN_TAGS };

extern gyre_ompi_component_t mca_coll_gyre_component;

#define GYRE_MODULE_OF(pointer, member) ((gyre_module_t *)((char *)(pointer)-offsetof(gyre_module_t, member)))

mca_coll_base_module_t *gyre_module_query(ompi_communicator_t *comm, int *priority);

/* entry.c: take every slot that has a previous function. */
void gyre_entry_install(gyre_module_t *module);

/* blocking.c, nonblocking.c and persistent.c: where the entry points lead. */
int gyre_call_blocking(gyre_module_t *module, const gyre_arguments_t *arguments);
int gyre_call_nonblocking(gyre_module_t *module, const gyre_arguments_t *arguments, ompi_request_t **request);
int gyre_call_persistent(gyre_module_t *module, const gyre_arguments_t *arguments, ompi_info_t *info,
                         ompi_request_t **request);

/* previous.c. While a thread is in there, the calls that it makes are Open MPI's own. */
int gyre_previous_blocking(gyre_module_t *module, const gyre_arguments_t *arguments);
int gyre_previous_nonblocking(gyre_module_t *module, const gyre_arguments_t *arguments, ompi_request_t **request);
int gyre_previous_persistent(gyre_module_t *module, const gyre_arguments_t *arguments, ompi_info_t *info,
                             ompi_request_t **request);
/* The arguments, or a copy in which host addresses stand for the device buffers that the call does not touch. */
const gyre_arguments_t *gyre_previous_hide_unused(const gyre_arguments_t *arguments, const gyre_call_t *call,
                                                  gyre_arguments_t *copy);
void gyre_previous_disable(gyre_module_t *module);
extern _Thread_local int gyre_previous_depth;

/* errors.c. The MPI error class for a failed call, after saying what is not yet said. */
int gyre_error_of(gyre_module_t *module, const gyre_call_t *call, gyre_status_t status);

/* The same for a failure that the other ranks know nothing of. They would wait for this rank for ever, or take whatever
 * it sent for its data, so unless the call has no other ranks this ends the job. */
int gyre_error_unshared(gyre_module_t *module, const gyre_call_t *call, gyre_status_t status);

/* One or the other, for a call whose outcome is GYRE_FAILED. */
int gyre_error_from_engine(gyre_module_t *module, const gyre_call_t *call);

/* abi.c. Is this the Open MPI that the component was built for? If not, it says so. */
bool gyre_abi_matches(void);

/* arithmetic.c. Replace those of Open MPI's functions for integers that give wrong answers. */
void gyre_arithmetic_repair(void);

/* The type, or an equal one whose minimum and maximum the previous modules get right. */
ompi_datatype_t *gyre_arithmetic_comparable(ompi_datatype_t *type);

/* OOB.c */
void gyre_oob_init(gyre_module_t *module);

/* tags.c. The first is for the process, once it has its PML; the second for a communicator whose ranks are alike. */
void gyre_tags_divide(void);
void gyre_tags_take(gyre_module_t *module);

/* Before a single call to the previous module, if the communicator's counter has passed the last tag for those. */
void gyre_tags_start_over(gyre_module_t *module);
extern int gyre_tags_last_single;

/* The tag that libnbc would draw for a persistent request. */
int gyre_tags_draw_persistent(gyre_module_t *module);

/* Around the making of the previous module's persistent request. The second takes the first's result. An alias of the
 * module's communicator keeps the tag that it has. */
int gyre_tags_begin_persistent(gyre_module_t *module, ompi_communicator_t *comm);
void gyre_tags_end_persistent(gyre_module_t *module, int single);

/* overtaking.c. Between these two, new communicators keep their messages in order. */
void gyre_overtaking_forbid(void);
void gyre_overtaking_allow(void);

/* modex records.c. Do all ranks run this gyre, with these settings? If so, the OOB has its tags from then on. Asked
 * before a communicator's first vote and before its first nonblocking call. */
void gyre_modex_publish(void);
bool gyre_modex_matches(gyre_comm_t *engine);

/* Will they match? All ranks get the same answer, and nothing is said. */
bool gyre_modex_will_match(ompi_communicator_t *comm);

#endif
