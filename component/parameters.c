/* Register and check the parameters.
 *
 * Open MPI reads any text as a number, "lots" as 0, so numbers are registered as text and read here.
 */
#include "component/parameters.h"

#include "base/bytes.h"
#include "base/log.h"
#include "base/numbers.h"
#include "base/settings.h"
#include "btl/net/net.h"
#include "component/coll/rules.h"
#include "component/insight/record.h"
#include "topo/machine.h"

#include <locale.h>
#include <math.h>

typedef enum { FLAG, CHOICE, INTEGER, BYTES, SECONDS, TEXT } kind_t;

enum {
    SHARED = 1,  /* the same on every rank */
    SETTABLE = 2 /* through MPI_T, between calls */
};

typedef struct {
    const char *name;
    kind_t kind;
    unsigned traits;
    void *value;
    const char *initial;
    const char *help;
    double least, most;
    const char *unit;           /* that may follow a number */
    const char *const *choices; /* numbered from `least` on */
    const char *(*check)(const char *text);
} parameter_t;

#define S(member) &gyre_settings.member
#define SPELL(number) #number
#define MEBIBYTES(number) SPELL(number) "M"
#define CHOICES(...) .choices = ((const char *const[]){__VA_ARGS__, NULL})

/* clang-format off */
static const parameter_t parameters[] = {
    {"priority", INTEGER, SHARED, S(priority), "110", .least = -1, .most = 1000000, .help =
     "-1 turns gyre off; with any other value it comes before all other coll components"},
    {"verbose", INTEGER, 0, &gyre_log_level, "0", .most = 1000, .help =
     "1: print the path that each call takes, and why; 2: also devices, mappings and connections"},
    {"report", TEXT, 0, S(report), "", .help =
     "A folder in which each rank writes rank-N.json at the end, with its calls and the paths that they took"},
    {"summary", FLAG, 0, S(summary), "0", .help =
     "At the end, print one table for the whole job: its calls, their paths and times, fallbacks, and the slowest rank"},
    {"timeline", TEXT, 0, S(timeline), "", .help =
     "A folder in which each rank writes timeline-N.json, with every call's start and length, for ui.perfetto.dev"},
    {"prometheus", TEXT, 0, S(prometheus), "", .help =
     "A folder in which each rank keeps its counters as a Prometheus text file, for node_exporter to collect"},
    {"native", FLAG, SHARED, S(native), "1", .help =
     "Run calls on gyre's own kernels; with 0, every call on device memory is staged through the host"},
    {"messages", FLAG, SHARED, S(messages), "1", .help =
     "Take over point-to-point and one-sided calls on device memory; with 0 they go to Open MPI as they are"},
    {"patch", FLAG, 0, S(patch), "1", .help =
     "Patch the loaded libmpi, so that MPI_Pack, MPI_Unpack and MPI_Sendrecv_replace take device memory, and MPIX_Query_cuda_support says yes"},
    {"algorithm", CHOICE, SHARED | SETTABLE, S(algorithm), "auto", .choices = gyre_algorithm_names, .help =
     "Force an algorithm wherever it applies"},
    {"rules", TEXT, SHARED, S(rules), "", .check = gyre_rules_parse, .help =
     "Algorithms by collective and bytes of a block, such as allreduce:0-64K:direct,bcast:1M-:tree; see gyre-bench --tune"},
    {"driver", CHOICE, SHARED | SETTABLE, S(driver), "auto", CHOICES("auto", "stepped", "fused"), .help =
     "Force a launch for each step of a schedule (stepped), or one kernel for all of it wherever that is safe (fused)"},
    {"protocol", CHOICE, SHARED | SETTABLE, S(protocol), "auto", CHOICES("auto", "simple", "ll", "ll128"), .help =
     "Force a fused kernel's flags behind the data (simple), or wherever that is safe beside every 4 bytes (ll) or 120 (ll128)"},
    {"share_launch", FLAG, SHARED, S(share_launch), "1", .help =
     "One rank launches for all ranks on its GPU; with 0, each acts as if it had a GPU of its own"},
    {"stream_order", FLAG, 0, S(stream_order), "1", .help =
     "A collective waits for the program's earlier work on the legacy default stream, and a message for its cudaMemcpy calls"},
    {"max_blocks", INTEGER, 0, S(max_blocks), "0", .most = 1000000, .help =
     "The most thread blocks, and so SMs, that a kernel of gyre's takes; 0 for no limit"},
    {"nonblocking_share", INTEGER, 0, S(nonblocking_share), "25", .least = 1, .most = 100, .unit = "%", .help =
     "The percentage of a GPU's SMs that a nonblocking or persistent collective of more than 1 MiB may take; 100 for no limit"},
    {"copy_engines", FLAG, 0, S(copy_engines), "1", .help =
     "Nonblocking and persistent calls give their large plain copies to the copy engines, which take no SM"},
    {"graphs", FLAG, 0, S(graphs), "1", .help =
     "Launch kernels as CUDA graphs, which start sooner; with 0, profilers show each kernel by its name"},
    {"progress_thread", FLAG, 0, S(progress_thread), "1", .help =
     "A thread advances nonblocking calls on device memory while the program computes, and gives idle memory back"},
    {"reproducible", FLAG, SHARED, S(reproducible), "0", .help =
     "Floating-point reductions combine in rank order, for the same bits at any size, memory kind and placement"},
    {"p2p", FLAG, 0, S(p2p), "1", .help =
     "Let other ranks map this rank's GPU memory; with 0, its data goes through shared host memory"},
    {"p2p_level", CHOICE, 0, S(p2p_level), "auto", .least = GYRE_PEER_LEVEL_AUTO, CHOICES(GYRE_PEER_LEVELS), .help =
     "How far apart GPUs may be and still use each other's memory; auto: what the topology file says, or else under PCIe switches"},
    {"topology_file", TEXT, 0, S(topology_file), "", .help =
     "An hwloc or NCCL XML file that overrides or completes what hwloc and NVML find"},
    {"mapping_budget", BYTES, 0, S(mapping_budget), "1024T", .most = 0x1p50, .help =
     "Bytes of a rank's allocations that its peers keep mapped, beyond which they go through scratch; by default no limit, or 4G without the hooks"},
    {"map_small", CHOICE, 0, S(map_small), "auto", CHOICES("auto", "never", "always"), .help =
     "Whether peers map allocations under 2 MiB; auto: yes, unless Open MPI is CUDA-aware and the hooks are missing"},
    {"hooks", FLAG, SHARED, S(hooks), "1", .help =
     "Hook the CUDA driver, to give freed memory back when the program needs it, and to keep clear of its kernels"},
    {"scratch_size", BYTES, SHARED, S(scratch_size), MEBIBYTES(GYRE_DEFAULT_SCRATCH_MIB),
     .least = 0x1p16, .most = 0x1p32, .help =
     "Bytes of device memory for scratch, allocated when a call first needs it"},
    {"host_scratch_size", BYTES, SHARED, S(host_scratch_size), MEBIBYTES(GYRE_DEFAULT_HOST_SCRATCH_MIB),
     .least = 0x1p16, .most = 0x1p32, .help =
     "Bytes of pinned host memory for the network, and for GPUs that cannot map each other"},
    {"stream_eager_size", BYTES, 0, S(eager_size), "32M", .most = 0x1p32, .help =
     "Bytes of device memory in which a stream communicator receives enqueued messages from the ranks of its node. "
     "0: they go through host memory"},
    {"pinned_limit", BYTES, 0, S(pinned_limit), "256M", .most = 0x1p50, .help =
     "Bytes of pinned host memory for staging; beyond it, staging uses pageable memory"},
    {"idle_release", SECONDS, 0, S(idle_release), "10", .most = 1e9, .help =
     "Seconds without a call on device memory after which scratch and mappings are given back; 0 for never"},
    {"btl", CHOICE, SHARED, S(btl), "auto", CHOICES("auto", "verbs", "pml"), .help =
     "Send all data between ranks by this transport, even within a node"},
    {"network_threshold", BYTES, SHARED, S(network_threshold), "64K", .most = 0x1p50, .help =
     "Between nodes, collectives on fewer bytes than this are staged; over verbs, a blocking allreduce only below a 64th of it"},
    {"verbs_devices", TEXT, 0, S(verbs_devices), "", .check = gyre_net_check_devices, .help =
     "The verbs devices to use, such as mlx5_0:1,mlx5_1, or to avoid, such as ^mlx5_2; by default each GPU's nearest"},
    {"verbs_service_level", INTEGER, 0, S(verbs_service_level), "0", .most = 15, .help =
     "The InfiniBand service level"},
    {"verbs_traffic_class", INTEGER, 0, S(verbs_traffic_class), "0", .most = 255, .help =
     "The RoCE traffic class"},
    {"verbs_gid_index", INTEGER, 0, S(verbs_gid_index), "-1", .least = -1, .most = 255, .help =
     "The index of the GID to use; -1 finds a RoCE v2 one"},
    {"verbs_ack_timeout", INTEGER, 0, S(verbs_ack_timeout), "0", .most = 31, .help =
     "A packet is sent again after 4.096 us times 2 to this power; 0 for the default"},
    {"verbs_gpudirect_distance", CHOICE, 0, S(verbs_gpudirect_distance), "auto", .least = GYRE_GPUDIRECT_AUTO,
     CHOICES("auto", "never", "switch", "socket", "system"), .help =
     "How far a NIC may be from a GPU and still use its memory directly: under one PCIe switch, on one socket, or anywhere; auto: by the kind of GPU"},
    {"check", FLAG, SHARED, S(check), "0", .help =
     "Check that the ranks agree in every call that may vote, and that the counts of v-variants match pairwise"},
    {"eager_wait", SECONDS, 0, S(eager_wait), "0.1", .most = 1e9, .help =
     "The most seconds that a small rooted call or a small send on device memory waits for a late rank, before it is staged"},
    {"warn_after", SECONDS, 0, S(warn_after), "60", .most = 1e9, .help =
     "Seconds after which a waiting call names the ranks that are missing; 0 for never"},
    {"timeout", SECONDS, 0, S(timeout), "0", .most = 1e9, .help =
     "Seconds after which a waiting call fails; 0 for never, since a slow rank is legal"},
};
/* clang-format on */

static char *texts[GYRE_LENGTH(parameters)]; /* Open MPI owns what they point at */

/* The program may have chosen a locale with a decimal comma. */
static double read_decimal(const char *text, const char **end)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    double number = strtod_l(text, (char **)end, plain);
    freelocale(plain);
    return number;
}

static bool read_number(const parameter_t *parameter, const char *text)
{
    size_t bytes = 0;
    double number = NAN;
    const char *end = text;
    if (parameter->kind == BYTES) {
        end = gyre_parse_bytes(text, &bytes);
        number = (double)bytes;
    } else {
        number = parameter->kind == INTEGER ? (double)strtol(text, (char **)&end, 10) : read_decimal(text, &end);
    }
    bool is_whole = end && end > text && (!*end || (parameter->unit && strcmp(end, parameter->unit) == 0));
    if (!is_whole || !(number >= parameter->least && number <= parameter->most))
        return false;
    if (parameter->kind == BYTES)
        *(size_t *)parameter->value = bytes;
    else if (parameter->kind == INTEGER)
        *(int *)parameter->value = (int)number;
    else
        *(double *)parameter->value = number;
    return true;
}

/* False if the default took its place. */
static bool accept_text(const parameter_t *parameter, const char *text)
{
    static const char *const numbers[] = {[INTEGER] = "a whole number",
                                          [BYTES] = "a number of bytes, with K, M or G if you like,",
                                          [SECONDS] = "a number of seconds"};
    if (parameter->kind == TEXT) {
        const char *wrong = parameter->check ? parameter->check(text) : NULL;
        if (wrong)
            gyre_warn("coll_gyre_%s cannot be '%s': %s. Going on without it", parameter->name, text, wrong);
        /* Open MPI frees its copy before it closes the component, which is when the report is written. */
        const char *copy = wrong || !*text ? NULL : strdup(text);
        *(const char **)parameter->value = copy ? copy : parameter->initial;
        return !wrong;
    }
    if (read_number(parameter, text))
        return true;
    gyre_warn("coll_gyre_%s cannot be '%s': give %s from %.0f to %.0f. Going on with %s", parameter->name, text,
              numbers[parameter->kind], parameter->least, parameter->most, parameter->initial);
    read_number(parameter, parameter->initial);
    return false;
}

static mca_base_var_enum_t *make_choices(const parameter_t *parameter)
{
    mca_base_var_enum_value_t values[8] = {{0}};
    for (int i = 0; parameter->choices[i]; i++) {
        values[i] = (mca_base_var_enum_value_t){(int)parameter->least + i, parameter->choices[i]};
        if (strcmp(parameter->choices[i], parameter->initial) == 0)
            *(int *)parameter->value = values[i].value;
    }
    char name[64];
    snprintf(name, sizeof name, "coll_gyre_%s", parameter->name);
    mca_base_var_enum_t *choices = NULL;
    mca_base_var_enum_create(name, values, &choices);
    return choices;
}

/* Open MPI itself rejects a bad flag or choice, and lists the valid ones. */
static void register_one(const mca_base_component_t *component, const parameter_t *parameter, char **text)
{
    mca_base_var_enum_t *choices = parameter->kind == CHOICE ? make_choices(parameter) : NULL;
    mca_base_var_type_t type = MCA_BASE_VAR_TYPE_STRING;
    if (parameter->kind == FLAG) {
        type = MCA_BASE_VAR_TYPE_BOOL;
        *(bool *)parameter->value = *parameter->initial == '1';
    } else if (parameter->kind == CHOICE) {
        type = MCA_BASE_VAR_TYPE_INT;
    }
    *text = (char *)parameter->initial;
    bool settable = parameter->traits & SETTABLE;
    mca_base_component_var_register(component, parameter->name, parameter->help, type, choices, 0,
                                    settable ? MCA_BASE_VAR_FLAG_SETTABLE : 0, OPAL_INFO_LVL_1,
                                    settable ? MCA_BASE_VAR_SCOPE_ALL_EQ : MCA_BASE_VAR_SCOPE_READONLY,
                                    type == MCA_BASE_VAR_TYPE_STRING ? (void *)text : parameter->value);
    if (choices)
        OBJ_RELEASE(choices);
    if (type == MCA_BASE_VAR_TYPE_STRING && !accept_text(parameter, *text ? *text : "")) {
        free(*text); /* tools must see the value that holds */
        *text = strdup(parameter->initial);
    }
}

void gyre_parameters_register(const mca_base_component_t *component)
{
    for (size_t i = 0; i < GYRE_LENGTH(parameters); i++)
        register_one(component, &parameters[i], &texts[i]);
    gyre_record_register(component);
    gyre_settings.host_scratch_size = gyre_round_up(gyre_settings.host_scratch_size, 64 * GYRE_KIB); /* whole pages */
}

const gyre_fingerprint_t *gyre_parameters_fingerprint(void)
{
    static const size_t sizes[] = {[FLAG] = sizeof(bool),    [CHOICE] = sizeof(int),     [INTEGER] = sizeof(int),
                                   [BYTES] = sizeof(size_t), [SECONDS] = sizeof(double), [TEXT] = 0};
    static gyre_fingerprint_t fingerprint;
    int count = 0;
    for (const parameter_t *parameter = parameters; parameter < parameters + GYRE_LENGTH(parameters); parameter++) {
        if (!(parameter->traits & SHARED))
            continue;
        const char *text = parameter->kind == TEXT ? *(const char **)parameter->value : NULL;
        uint64_t hash = text ? gyre_hash(GYRE_HASH_SEED, text, strlen(text))
                             : gyre_hash(GYRE_HASH_SEED, parameter->value, sizes[parameter->kind]);
        assert(count < GYRE_SHARED_PARAMETERS);
        fingerprint.names[count] = parameter->name;
        fingerprint.hashes[count++] = (uint16_t)(hash ^ hash >> 32);
    }
    return &fingerprint;
}
