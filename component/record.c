/* Count the calls, say which path each took, and write the report. */
#include "component/record.h"

#include "base/log.h"
#include "base/numbers.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>

#include "opal/util/os_dirpath.h"

bool gyre_recording;

static const char *const path_names[GYRE_PATHS] = {"native", "staged", "passed"};

static struct {
    _Atomic uint64_t count, bytes;
} calls[GYRE_COLLECTIVES][GYRE_PATHS][GYRE_ALGORITHMS];

void gyre_record_open(void)
{
    gyre_recording = *gyre_settings.report || gyre_log_level >= GYRE_LOG_PATHS;
}

static void tell(gyre_module_t *module, const gyre_call_t *call, gyre_path_t path, size_t bytes)
{
    char name[GYRE_CALL_NAME_BYTES], culprit[32] = "";
    const char *comm = module->group.name(&module->group), *remedy = gyre_reason_remedies[call->reason];
    gyre_call_name(&call->ask, name);
    if (path == GYRE_PATH_NATIVE) {
        gyre_log_write("%s (%s) of %zu bytes on %s: native, by the %s algorithm, since every rank has device memory",
                       name, gyre_traits[call->ask.collective].name, bytes, comm,
                       gyre_algorithm_names[call->algorithm]);
        return;
    }
    if (call->culprit >= 0)
        snprintf(culprit, sizeof culprit, " (rank %d)", call->culprit);
    bool advise = *remedy && gyre_call_on_device(call);
    gyre_log_write("%s (%s) of %zu bytes on %s: %s, because %s%s%s%s", name, gyre_traits[call->ask.collective].name,
                   bytes, comm, path_names[path], gyre_reason_causes[call->reason], culprit, advise ? "; " : "",
                   advise ? remedy : "");
}

void gyre_record_call(gyre_module_t *module, const gyre_call_t *call, gyre_path_t path, uint64_t began)
{
    (void)began;
    size_t bytes = gyre_max(call->buffer[GYRE_INPUT].bytes, call->buffer[GYRE_OUTPUT].bytes);
    gyre_algorithm_t algorithm = path == GYRE_PATH_NATIVE ? call->algorithm : GYRE_ALGORITHM_AUTO;
    calls[call->ask.collective][path][algorithm].count++;
    calls[call->ask.collective][path][algorithm].bytes += bytes;
    if (gyre_log_level >= GYRE_LOG_PATHS)
        tell(module, call, path, bytes);
}

static void write_calls(FILE *file)
{
    const char *separator = "";
    for (int collective = 0; collective < GYRE_COLLECTIVES; collective++) {
        for (int path = 0; path < GYRE_PATHS; path++) {
            for (int algorithm = 0; algorithm < GYRE_ALGORITHMS; algorithm++) {
                uint64_t count = calls[collective][path][algorithm].count,
                         bytes = calls[collective][path][algorithm].bytes;
                if (count == 0)
                    continue;
                fprintf(file,
                        "%s\n    {\"collective\": \"%s\", \"path\": \"%s\", \"algorithm\": \"%s\", \"count\": %" PRIu64
                        ", \"bytes\": %" PRIu64 "}",
                        separator, gyre_traits[collective].name, path_names[path],
                        algorithm ? gyre_algorithm_names[algorithm] : "none", count, bytes);
                separator = ",";
            }
        }
    }
}

/* Only what is not 0. */
static void write_numbers(FILE *file, const char *const *names, const uint64_t *values, int count)
{
    const char *separator = "";
    for (int i = 0; i < count; i++) {
        if (values[i]) {
            fprintf(file, "%s\"%s\": %" PRIu64, separator, names[i], values[i]);
            separator = ", ";
        }
    }
}

void gyre_record_close(int rank)
{
    if (!*gyre_settings.report)
        return;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/rank-%d.json", gyre_settings.report, rank);
    FILE *file = fopen(path, "we");
    if (!file && errno == ENOENT &&
        opal_os_dirpath_create(gyre_settings.report, S_IRWXU | S_IRGRP | S_IXGRP) == OPAL_SUCCESS)
        file = fopen(path, "we");
    if (file) {
        gyre_totals_t totals = gyre_engine_totals();
        fprintf(file, "{\n  \"rank\": %d,\n  \"calls\": [", rank);
        write_calls(file);
        fprintf(file, "\n  ],\n  \"transports\": {");
        write_numbers(file, (const char *[]){"ipc", "shm", "verbs", "pml"},
                      (uint64_t[]){totals.ipc, totals.shm, totals.verbs, totals.pml}, 4);
        fprintf(file, "},\n  \"drivers\": {");
        write_numbers(file, (const char *[]){"stepped", "fused", "ll"},
                      (uint64_t[]){totals.stepped, totals.fused, totals.ll}, 3);
        fprintf(file, "}\n}\n");
    }
    if (!file || fclose(file) != 0)
        gyre_warn("cannot write the report %s: %s", path, strerror(errno));
}
