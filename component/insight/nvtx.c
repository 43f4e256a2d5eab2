/* The library's side of NVTX 3, so that building needs no toolkit.
 *
 * A profiler names a library of its own in the environment. That library asks for tables of slots, and puts its
 * functions in those that interest it.
 */
#include "component/insight/nvtx.h"

#include "base/log.h"
#include "base/numbers.h"
#include "component/insight/text.h"

#include <dlfcn.h>
#include <stdlib.h>

/* NVTX's binary interface fixes these numbers and structures. */
enum { VERSION = 3, TABLE_CALLBACKS = 1, TABLE_VERSION = 3, PAYLOAD_UNSIGNED = 1, MESSAGE_TEXT = 1 };
enum { MODULE_DOMAINS = 5, MODULES = 7, MOST_SLOTS = 16 };
enum { MARK = 1, START = 2, END = 3, PUSH = 4, POP = 5, CREATE_DOMAIN = 12 };
static const unsigned slot_counts[MODULES] = {0, 16, 9, 15, 7, 16, 7};

typedef struct {
    uint16_t version, size;
    uint32_t category;
    int32_t colour_type;
    uint32_t colour;
    int32_t payload_type, reserved;
    uint64_t payload;
    int32_t message_type;
    const char *message;
} attributes_t;

typedef void (*function_t)(void);

static function_t slots[MODULES][MOST_SLOTS];
static void *domain;

/* Slot 0 of each table is unused, and a null pointer ends it. */
static int get_slots(int module, function_t ***table, unsigned *count)
{
    static function_t *tables[MODULES][MOST_SLOTS + 1];
    if (module <= 0 || module >= MODULES)
        return 0;
    for (unsigned i = 1; i < slot_counts[module]; i++)
        tables[module][i] = &slots[module][i];
    if (table)
        *table = tables[module];
    if (count)
        *count = slot_counts[module];
    return 1;
}

static void hear_version(uint32_t version)
{
    (void)version;
}

static const void *get_table(uint32_t which)
{
    static const struct {
        size_t size;
        int (*get_slots)(int, function_t ***, unsigned *);
    } callbacks = {sizeof callbacks, get_slots};
    static const struct {
        size_t size;
        uint32_t version, reserved;
        void (*hear_version)(uint32_t);
    } version = {sizeof version, VERSION, 0, hear_version};
    return which == TABLE_CALLBACKS ? (const void *)&callbacks : which == TABLE_VERSION ? &version : NULL;
}

/* The profiler may come back to the slots at exit, after Open MPI has closed the component. */
static void stay_loaded(void)
{
    Dl_info self;
    if (dladdr((void *)slots, &self))
        dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

bool gyre_nvtx_attach(void)
{
    static bool attached;
    const char *path = getenv("NVTX_INJECTION64_PATH");
    if (attached || !path || !*path)
        return attached;
    void *library = dlopen(path, RTLD_LAZY);
    int (*initialise)(const void *(*)(uint32_t)) = library ? dlsym(library, "InitializeInjectionNvtx2") : NULL;
    if (!initialise) {
        char why[GYRE_KIB];
        const char *error = dlerror();
        gyre_warn("no NVTX ranges: NVTX_INJECTION64_PATH does not name a profiler's library (%s)",
                  gyre_text_escape(GYRE_FOR_PEOPLE, error ? error : path, why, sizeof why));
        return false;
    }
    stay_loaded();
    if (!initialise(get_table))
        return false;
    void *(*create)(const char *) = (void *(*)(const char *))slots[MODULE_DOMAINS][CREATE_DOMAIN];
    domain = create ? create("gyre") : NULL;
    return attached = true;
}

static attributes_t describe(const char *text, uint64_t payload)
{
    return (attributes_t){.version = VERSION,
                          .size = sizeof(attributes_t),
                          .payload_type = PAYLOAD_UNSIGNED,
                          .payload = payload,
                          .message_type = MESSAGE_TEXT,
                          .message = text};
}

void gyre_nvtx_push(const char *text, uint64_t payload)
{
    function_t push = slots[MODULE_DOMAINS][PUSH];
    attributes_t attributes = describe(text, payload);
    if (push)
        ((int (*)(void *, const attributes_t *))push)(domain, &attributes);
}

void gyre_nvtx_pop(void)
{
    function_t pop = slots[MODULE_DOMAINS][POP];
    if (pop)
        ((int (*)(void *))pop)(domain);
}

uint64_t gyre_nvtx_start(const char *text, uint64_t payload)
{
    function_t start = slots[MODULE_DOMAINS][START];
    attributes_t attributes = describe(text, payload);
    return start ? ((uint64_t(*)(void *, const attributes_t *))start)(domain, &attributes) : 0;
}

void gyre_nvtx_end(uint64_t range)
{
    function_t end = slots[MODULE_DOMAINS][END];
    if (end)
        ((void (*)(void *, uint64_t))end)(domain, range);
}

void gyre_nvtx_mark(const char *text, uint64_t payload)
{
    function_t mark = slots[MODULE_DOMAINS][MARK];
    attributes_t attributes = describe(text, payload);
    if (mark)
        ((void (*)(void *, const attributes_t *))mark)(domain, &attributes);
}
