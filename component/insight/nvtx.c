/* NVTX is all in its headers, which load the profiler's library at the first call. */
#include "component/insight/nvtx.h"

#include "base/log.h"
#include "base/numbers.h"
#include "component/common/text.h"

#include <dlfcn.h>
#include <stdlib.h>

#ifdef GYRE_HAVE_NVTX
#include <nvtx3/nvToolsExt.h>

static nvtxDomainHandle_t domain;

static nvtxEventAttributes_t describe(const char *text, uint64_t payload)
{
    return (nvtxEventAttributes_t){.version = NVTX_VERSION,
                                   .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                   .payloadType = NVTX_PAYLOAD_TYPE_UNSIGNED_INT64,
                                   .payload.ullValue = payload,
                                   .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                   .message.ascii = text};
}

/* Returns what is wrong, or NULL. */
static const char *create_domain(void)
{
    /* The profiler may come back to NVTX's tables at exit, after Open MPI has closed the component. */
    Dl_info self;
    if (dladdr((void *)&domain, &self))
        dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    if (!domain)
        domain = nvtxDomainCreateA("gyre");
    return domain ? NULL : "does not name a profiler's library";
}

uint64_t gyre_nvtx_start(const char *text, uint64_t payload, bool nests)
{
    nvtxEventAttributes_t event = describe(text, payload);
    return nests ? (uint64_t)nvtxDomainRangePushEx(domain, &event) : nvtxDomainRangeStartEx(domain, &event);
}

void gyre_nvtx_end(uint64_t range, bool nests)
{
    if (nests)
        nvtxDomainRangePop(domain);
    else
        nvtxDomainRangeEnd(domain, range);
}

void gyre_nvtx_mark(const char *text, uint64_t payload)
{
    nvtxEventAttributes_t event = describe(text, payload);
    nvtxDomainMarkEx(domain, &event);
}
#else
static const char *create_domain(void)
{
    return "is set, but gyre was built without NVTX's headers";
}
#endif

bool gyre_nvtx_attach(void)
{
    const char *path = getenv("NVTX_INJECTION64_PATH");
    if (!path || !*path)
        return false;
    const char *fault = create_domain();
    char escaped[GYRE_KIB];
    if (fault)
        gyre_warn("no NVTX ranges: NVTX_INJECTION64_PATH %s (%s)", fault,
                  gyre_text_escape(GYRE_FOR_PEOPLE, path, escaped, sizeof escaped));
    return !fault;
}
