/* What the tests of topo/ share. */
#include "tests/unit/topo_support.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "contrib/topo/print_xml.h"
#include "topo/sources.h"

#define ROUNDING 1.001F

const char *const test_machine_names[TEST_MACHINES] = {"nvswitch8", "dgx1", "mesh4", "pairs4", "pcie8", "nopeer4"};

/* clang-format off */
#define SETS(mask) "cpuset='" mask "' complete_cpuset='" mask "' nodeset='" mask "' complete_nodeset='" mask "'"
#define SOCKET(n, mask)                                                                                                \
    "<object type='Package' os_index='" n "' " SETS(mask) " gp_index='1" n "'>\n"                                      \
    "<object type='NUMANode' os_index='" n "' " SETS(mask) " gp_index='2" n "'/>\n"                                    \
    "<object type='PU' os_index='" n "' " SETS(mask) " gp_index='3" n "'/>\n"                                          \
    "<object type='Bridge' gp_index='4" n "' bridge_type='0-1' depth='0' bridge_pci='000" n ":[00-ff]'>\n"
#define BRIDGE(id, bus_id, speed)                                                                                      \
    "<object type='Bridge' gp_index='" id "' bridge_type='1-1' depth='1' bridge_pci='0000:[01-ff]' pci_busid='" bus_id \
    "' pci_type='0604 [10b5:9781] [0000:0000] 00' pci_link_speed='" speed "'>\n"
#define DEVICE(id, bus_id, type)                                                                                       \
    "<object type='PCIDev' gp_index='" id "' pci_busid='" bus_id "' pci_type='" type                                   \
    " [0000:0000] a1' pci_link_speed='31.507692'>\n"
#define GPU(n, bus_id)                                                                                                 \
    DEVICE("6" n, bus_id, "0302 [10de:20b0]")                                                                          \
    "<object type='OSDev' gp_index='7" n "' name='nvml" n "' osdev_type='1'>\n"                                        \
    "<info name='NVIDIAUUID' value='GPU-00112233-4455-6677-8899-aabbccddee0" n "'/></object></object>\n"
#define PORT(n, state)                                                                                                 \
    DEVICE("8" n, "0000:05:00." n, "0207 [15b3:101b]")                                                                 \
    "<object type='OSDev' gp_index='9" n "' name='ib_" n "' osdev_type='3'>\n"                                         \
    "<info name='Port1State' value='" state "'/></object></object>\n"
#define END "</object>\n"

const char test_hwloc_xml[] =
    "<?xml version='1.0' encoding='UTF-8'?>\n<!DOCTYPE topology SYSTEM 'hwloc2.dtd'>\n<topology version='2.0'>\n"
    "<object type='Machine' os_index='0' " SETS("0x3") " allowed_cpuset='0x3' allowed_nodeset='0x3' gp_index='1'>\n"
    SOCKET("0", "0x1")
      BRIDGE("50", "0000:00:01.0", "31.507692") BRIDGE("51", "0000:01:00.0", "31.507692")
        BRIDGE("52", "0000:02:01.0", "31.507692") GPU("0", "0000:03:00.0") END
        BRIDGE("53", "0000:02:02.0", "15.753846") GPU("1", "0000:04:00.0") END
        BRIDGE("54", "0000:02:03.0", "31.507692") PORT("0", "1") PORT("1", "4") END
      END END
    END END
    SOCKET("1", "0x2")
      BRIDGE("55", "0001:00:01.0", "31.507692") GPU("2", "0001:01:00.0") END
      DEVICE("56", "0001:00:02.0", "0300 [1a03:2000]") END
    END END
    END
    "<distances2hetero nbobjs='3' kind='25' name='NVLinkBandwidth'>\n"
    "<indexes length='27'>OSDev:70 OSDev:71 OSDev:72 </indexes>\n"
    "<u64values length='22'>1000000 0 0 0 1000000 </u64values>\n"
    "<u64values length='24'>100000 0 100000 1000000 </u64values>\n"
    "</distances2hetero>\n</topology>\n";
/* clang-format on */

const char *test_machine_path(const char *name)
{
    static char path[PATH_MAX];
    const char *source = getenv("srcdir");
    snprintf(path, sizeof path, "%s/tests/machines/%s.xml", source ? source : "..", name);
    return path;
}

void test_whole_fabric(const gyre_machine_t *machine, gyre_fabric_t *fabric)
{
    gyre_gpu_id_t members[GYRE_FABRIC_MEMBERS];
    int count = (int)gyre_min((size_t)machine->gpu_count, GYRE_FABRIC_MEMBERS);
    for (int i = 0; i < count; i++)
        members[i] = machine->gpu[i].id;
    gyre_fabric_find(machine, members, count, NULL, fabric);
}

static bool is_rate(float rate)
{
    return rate > 0 && rate < 1e6F;
}

static const char *ring_fault(const gyre_fabric_t *fabric)
{
    float load[GYRE_FABRIC_MEMBERS][GYRE_FABRIC_MEMBERS] = {{0}};
    if (fabric->ring_count < 1 || fabric->ring_count > GYRE_FABRIC_RINGS)
        return "the number of rings is out of range";
    for (const gyre_fabric_ring_t *ring = fabric->ring; ring < fabric->ring + fabric->ring_count; ring++) {
        for (int member = 0; member < fabric->size; member++)
            if (!memchr(ring->order, member, (size_t)fabric->size))
                return "a ring leaves a member out";
        for (int i = 0; i < fabric->size; i++) {
            int from = ring->order[i];
            int to = ring->order[(i + 1) % fabric->size];
            load[from][to] += ring->rate;
            if (!is_rate(ring->rate) || load[from][to] > fabric->link[from][to].rate * ROUNDING)
                return "the rings promise more than a link carries";
        }
    }
    return NULL;
}

static const char *tree_fault(const gyre_fabric_t *fabric, const int8_t *parent)
{
    int children[GYRE_FABRIC_MEMBERS] = {0};
    int roots = 0;
    for (int member = 0; member < fabric->size; member++) {
        int steps = 0;
        for (int at = member; parent[at] != -1; at = (uint8_t)parent[at])
            if (parent[at] < 0 || parent[at] >= fabric->size || ++steps > fabric->size)
                return "a member has no way to the root";
        roots += parent[member] == -1;
        if (parent[member] != -1 && ++children[parent[member]] > 2)
            return "a member has three children";
        if (parent[member] != -1 && fabric->tree_rate > fabric->link[member][parent[member]].rate * ROUNDING)
            return "a tree promises more than a link carries";
    }
    return roots == 1 && is_rate(fabric->tree_rate) ? NULL : "a tree lacks a single root, or a rate";
}

const char *test_fabric_fault(const gyre_fabric_t *fabric)
{
    for (int a = 0; a < fabric->size; a++) {
        if (!is_rate(fabric->port_rate[a]) || !is_rate(fabric->host_rate[a]) || !isfinite(fabric->nic_rate[a]))
            return "a member lacks a rate";
        for (int b = 0; b < fabric->size; b++)
            if (!is_rate(fabric->link[a][b].rate))
                return "a link lacks a rate";
    }
    const char *fault = ring_fault(fabric);
    for (int tree = 0; tree < 2 && !fault; tree++)
        fault = tree_fault(fabric, fabric->tree_parent[tree]);
    return fault;
}

gyre_status_t test_machine_parse(const char *name, const char *text, size_t bytes, gyre_machine_t **machine)
{
    *machine = calloc(1, sizeof **machine);
    gyre_status_t status = *machine ? gyre_read_text(*machine, name, text, bytes) : GYRE_ERR_MEMORY;
    if (status == GYRE_OK) {
        gyre_model_finish(*machine);
    } else {
        gyre_machine_free(*machine);
        *machine = NULL;
    }
    return status;
}

gyre_machine_t *test_replay(const gyre_machine_t *machine)
{
    char *text;
    size_t bytes;
    FILE *stream = open_memstream(&text, &bytes);
    gyre_model_write(machine, stream);
    fclose(stream);
    gyre_machine_t *replayed;
    test_machine_parse("the dump", text, bytes, &replayed);
    free(text);
    return replayed;
}

static FILE *real_stderr;
static char captured[BUFSIZ];

void test_capture_start(void)
{
    memset(captured, 0, sizeof captured);
    real_stderr = stderr;
    stderr = fmemopen(captured, sizeof captured - 1, "w");
}

const char *test_capture_stop(void)
{
    fclose(stderr);
    stderr = real_stderr;
    return captured;
}

unsigned test_random(unsigned limit)
{
    static uint64_t state = GYRE_HASH_SEED;
    state = state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (unsigned)(state >> 33) % limit;
}
