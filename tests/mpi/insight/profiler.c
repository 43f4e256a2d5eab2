/* A profiler that prints what NVTX tells it. */
#include <nvtx3/nvToolsExt.h>

#include <stdio.h>
#include <stdlib.h>

static int the_domain;

static void show(const char *what, nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
    if (domain != (nvtxDomainHandle_t)&the_domain)
        abort();
    if (!event) {
        fprintf(stderr, "nvtx %s\n", what);
        return;
    }
    if (event->version != NVTX_VERSION || event->size != NVTX_EVENT_ATTRIB_STRUCT_SIZE ||
        event->messageType != NVTX_MESSAGE_TYPE_ASCII || event->payloadType != NVTX_PAYLOAD_TYPE_UNSIGNED_INT64)
        abort();
    fprintf(stderr, "nvtx %s %llu %s\n", what, (unsigned long long)event->payload.ullValue, event->message.ascii);
}

static nvtxDomainHandle_t create(const char *name)
{
    fprintf(stderr, "nvtx domain %s\n", name);
    return (nvtxDomainHandle_t)&the_domain;
}

static void mark(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
    show("mark", domain, event);
}

static int push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
    show("push", domain, event);
    return 0;
}

static int pop(nvtxDomainHandle_t domain)
{
    show("pop", domain, NULL);
    return 0;
}

static nvtxRangeId_t start(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
    static nvtxRangeId_t ranges;
    show("start", domain, event);
    return ++ranges;
}

static void end(nvtxDomainHandle_t domain, nvtxRangeId_t range)
{
    char what[32];
    snprintf(what, sizeof what, "end %llu", (unsigned long long)range);
    show(what, domain, NULL);
}

static NvtxFunctionTable table;

/* Real profilers empty the slots at exit. */
__attribute__((destructor)) static void detach(void)
{
    if (table)
        *table[NVTX_CBID_CORE2_DomainMarkEx] = NULL;
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get)
{
    const NvtxExportTableVersionInfo *version = get(NVTX_ETID_VERSIONINFO);
    const NvtxExportTableCallbacks *callbacks = get(NVTX_ETID_CALLBACKS);
    unsigned size = 0;
    if (version->struct_size != sizeof *version || callbacks->struct_size != sizeof *callbacks ||
        !callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size) || size != NVTX_CBID_CORE2_SIZE)
        abort();
    version->SetInjectionNvtxVersion(NVTX_VERSION);
    *table[NVTX_CBID_CORE2_DomainCreateA] = (NvtxFunctionPointer)create;
    *table[NVTX_CBID_CORE2_DomainMarkEx] = (NvtxFunctionPointer)mark;
    *table[NVTX_CBID_CORE2_DomainRangePushEx] = (NvtxFunctionPointer)push;
    *table[NVTX_CBID_CORE2_DomainRangePop] = (NvtxFunctionPointer)pop;
    *table[NVTX_CBID_CORE2_DomainRangeStartEx] = (NvtxFunctionPointer)start;
    *table[NVTX_CBID_CORE2_DomainRangeEnd] = (NvtxFunctionPointer)end;
    return 1;
}
