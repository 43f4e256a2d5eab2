/* Print the summary. */
#include "component/insight/summary.h"

#include "base/clock.h"
#include "base/log.h"
#include "component/common/text.h"

#include <inttypes.h>

enum { WORD_BYTES = 32, HOST_BYTES = 256 };

#define ROW "  %-20s %-10s %-6s %-9s %10s %10s %12s %9s\n"

static const char *size_in_words(size_t bytes, char words[WORD_BYTES / 2])
{
    const char *unit = "\0KMG";
    for (; bytes >= 1024; bytes /= 1024)
        unit++;
    snprintf(words, WORD_BYTES / 2, "%d%.1s", (int)bytes, unit);
    return words;
}

static void print_row(FILE *out, int collective, int size_class, int way, const gyre_sums_t *sums)
{
    char sizes[WORD_BYTES], low[WORD_BYTES / 2], high[WORD_BYTES / 2];
    char calls[WORD_BYTES], seconds[WORD_BYTES], each[WORD_BYTES], bandwidth[WORD_BYTES] = "-";
    double ns = (double)sums->ns;
    snprintf(sizes, sizeof sizes, "%s-%s", size_in_words(gyre_size_class_start(size_class), low),
             size_class + 1 < GYRE_SIZE_CLASSES ? size_in_words(gyre_size_class_start(size_class + 1), high) : "");
    snprintf(calls, sizeof calls, "%" PRIu64, sums->calls);
    snprintf(seconds, sizeof seconds, "%.4f", ns / GYRE_NS_PER_SECOND);
    snprintf(each, sizeof each, "%.1f", ns / 1e3 / (double)sums->calls);
    if (sums->bus_bytes > 0 && ns > 0)
        snprintf(bandwidth, sizeof bandwidth, "%.3f", sums->bus_bytes / ns);
    fprintf(out, ROW, gyre_traits[collective].name, sizes, gyre_path_names[gyre_way_path(way)],
            gyre_way_path(way) == GYRE_PATH_NATIVE ? gyre_way_algorithm(way) : "-", calls, seconds, each, bandwidth);
}

static void print_calls(FILE *out, const gyre_counters_t *counters)
{
    int rows = 0;
    for (int collective = 0; collective < GYRE_CALL_KINDS; collective++) {
        for (int size_class = 0; size_class < GYRE_SIZE_CLASSES; size_class++) {
            for (int way = 0; way < GYRE_WAYS; way++) {
                const gyre_sums_t *sums = &counters->sums[collective][way][size_class];
                if (sums->calls && rows++ == 0)
                    fprintf(out, ROW, "collective", "bytes", "path", "algorithm", "calls", "time (s)", "us/call",
                            "bus GB/s");
                if (sums->calls)
                    print_row(out, collective, size_class, way, sums);
            }
        }
    }
    if (rows == 0)
        fprintf(out, "  No collective was called.\n");
}

static void print_rank(FILE *out, ompi_communicator_t *world, int rank)
{
    fprintf(out, "rank %d", rank);
    if (!world || rank >= ompi_comm_size(world))
        return;
    char host[HOST_BYTES], escaped[GYRE_ESCAPED_BYTES(HOST_BYTES)];
    gyre_ompi_host_name(ompi_comm_peer_lookup(world, rank), host, sizeof host);
    fprintf(out, " on %s", gyre_text_escape(GYRE_FOR_PEOPLE, host, escaped, sizeof escaped));
}

typedef struct {
    const char *title, *cause, *remedy;
} finding_t;

static void print_finding(FILE *out, ompi_communicator_t *world, finding_t finding, const gyre_fallbacks_t *fallbacks)
{
    uint32_t culprit = 0;
    int listed = 0;
    for (int collective = 0; collective < GYRE_CALL_KINDS; collective++) {
        if (fallbacks[collective].calls == 0)
            continue;
        fprintf(out, "%s%" PRIu64 " %s", listed++ ? ", " : finding.title, fallbacks[collective].calls,
                gyre_traits[collective].name);
        culprit = culprit ? culprit : fallbacks[collective].culprit;
    }
    if (listed == 0)
        return;
    fprintf(out, "\n    reason: %s", finding.cause);
    if (culprit) {
        fprintf(out, " (");
        print_rank(out, world, (int)culprit - 1);
        fprintf(out, ", for one)");
    }
    fprintf(out, "\n    remedy: %s\n", *finding.remedy ? finding.remedy : "none");
}

static void print_straggler(FILE *out, ompi_communicator_t *world, gyre_straggler_t straggler)
{
    if (straggler.seconds <= 0)
        return;
    fprintf(out, "  The others waited most for ");
    print_rank(out, world, straggler.rank);
    fprintf(out, ": %.4f s each.\n", straggler.seconds);
}

static void print_title(int ranks, ompi_communicator_t *world)
{
    if (!world)
        gyre_log_write("summary of rank 0 alone, since the program has no MPI_COMM_WORLD");
    else if (ranks < ompi_comm_size(world))
        gyre_log_write("summary of %d of %d ranks; the others lack this gyre or coll_gyre_summary=1", ranks,
                       ompi_comm_size(world));
    else
        gyre_log_write("summary of %d rank%s; calls and times are summed over ranks", ranks, ranks > 1 ? "s" : "");
}

/* In one piece, since standard error has no buffer and other ranks may be printing too. */
void gyre_summary_print(const gyre_summary_t *summary, ompi_communicator_t *world)
{
    char *text = NULL;
    size_t bytes = 0;
    FILE *memory = open_memstream(&text, &bytes), *out = memory ? memory : stderr;
    print_title(summary->ranks, world);
    print_calls(out, &summary->counters);
    for (int reason = 0; reason < GYRE_REASON_COUNT; reason++)
        print_finding(out, world, (finding_t){"  Fallback: ", gyre_reason_causes[reason], gyre_reason_remedies[reason]},
                      summary->counters.fallbacks[reason]);
    for (int detour = 0; detour < GYRE_DETOUR_COUNT; detour++)
        print_finding(out, world,
                      (finding_t){"  Through scratch: ", gyre_detour_causes[detour], gyre_detour_remedies[detour]},
                      summary->counters.detours[detour]);
    print_straggler(out, world, gyre_waits_straggler(&summary->waits));
    if (memory && fclose(memory) == 0)
        fputs(text, stderr);
    free(text);
}
