/* Write every call to a file in the Trace Event format, which Perfetto opens.
 *
 * Events pass through one buffer, so memory does not grow with the job. The format's array need not be closed, and the
 * buffer holds whole events, so a job that is killed leaves a file that opens too.
 */
#include "component/insight/formats.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/numbers.h"
#include "base/settings.h"
#include "component/common/text.h"
#include "component/insight/output.h"

#include <inttypes.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    BUFFER_BYTES = 64 << 10,
    EVENT_BYTES = 4 << 10, /* the most that one call adds */
    LONGEST_MIB = 256,     /* a million calls */
    HOST_BYTES = 256,
};

/* Times are the wall clock's, so that nodes line up. Counted from the last multiple of 48 days, they keep their
 * nanoseconds in the doubles that readers of JSON use. */
#define EPOCH_NS (GYRE_NS_PER_SECOND << 22)

#define MICROSECONDS "%" PRIu64 ".%03d"
#define IN_MICROSECONDS(ns) (uint64_t)((ns) / 1000), (int)((ns) % 1000)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static gyre_output_t output;
static int descriptor = -1, own_rank;
static char buffer[BUFFER_BYTES];
static size_t buffered, written;
static uint64_t clock_offset, flushed_at, requests;

__attribute__((format(printf, 1, 2))) static void put(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(buffer + buffered, sizeof buffer - buffered, format, arguments);
    va_end(arguments);
    buffered = gyre_min(buffered + (size_t)length, sizeof buffer - 1);
}

static void stop(void)
{
    if (descriptor >= 0)
        gyre_output_close(&output, descriptor);
    descriptor = -1;
}

/* After a failure, the part of an event that still fitted is cut off. */
static void flush(void)
{
    if (gyre_output_append(&output, descriptor, buffer, buffered)) {
        written += buffered;
    } else {
        (void)!ftruncate(descriptor, (off_t)written);
        stop();
    }
    buffered = 0;
}

void gyre_timeline_close(void)
{
    if (descriptor < 0)
        return;
    put("\n]\n");
    flush();
    stop();
}

void gyre_timeline_open(int rank)
{
    output = (gyre_output_t){.what = "timeline", .folder = gyre_settings.timeline};
    snprintf(output.name, sizeof output.name, "timeline-%d.json", rank);
    descriptor = gyre_output_create(&output);
    own_rank = rank;
    buffered = written = 0;

    struct timespec wall;
    clock_gettime(CLOCK_REALTIME, &wall);
    clock_offset = ((uint64_t)wall.tv_sec * GYRE_NS_PER_SECOND + (uint64_t)wall.tv_nsec) % EPOCH_NS - gyre_clock_ns();
    char host[GYRE_ESCAPED_BYTES(HOST_BYTES)];
    gyre_text_escape(GYRE_FOR_JSON, opal_process_info.nodename ? opal_process_info.nodename : "", host, sizeof host);
    put("[\n{\"name\":\"process_name\",\"ph\":\"M\",\"pid\":%d,\"args\":{\"name\":\"rank %d on %s\"}}", rank + 1, rank,
        host);
}

/* Perfetto keeps process 0 for the kernel. */
static void put_head(const char *name, char phase, uint64_t ns)
{
    static _Thread_local long thread;
    if (!thread)
        thread = syscall(SYS_gettid);
    put(",\n{\"name\":\"%s\",\"cat\":\"gyre\",\"ph\":\"%c\",\"pid\":%d,\"tid\":%ld,\"ts\":" MICROSECONDS, name, phase,
        own_rank + 1, thread, IN_MICROSECONDS(ns + clock_offset));
}

static void put_arguments(const gyre_event_t *event)
{
    const gyre_call_t *call = event->call;
    const char *name = event->mpi->comm->c_name;
    char comm[GYRE_ESCAPED_BYTES(MPI_MAX_OBJECT_NAME)];
    put(",\"args\":{\"communicator\":\"%s\",\"ranks\":%d,\"bytes\":%zu,\"path\":\"%s\"",
        gyre_text_escape(GYRE_FOR_JSON, name ? name : "", comm, sizeof comm), event->mpi->oob.size, event->bytes,
        gyre_path_names[event->path]);
    if (event->path == GYRE_PATH_NATIVE)
        put(",\"algorithm\":\"%s\"", gyre_algorithm_names[call->algorithm]);
    else if (gyre_event_fell_back(event))
        put(",\"reason\":\"%s\"", gyre_reason_causes[call->reason]);
    if (call->waited_ns)
        put(",\"waited_us\":" MICROSECONDS, IN_MICROSECONDS(call->waited_ns));
    put("}}");
}

/* Requests overlap as they like, so each is a pair of asynchronous events. */
static void put_event(const gyre_event_t *event)
{
    char name[GYRE_CALL_NAME_BYTES];
    gyre_call_name(&event->call->sig, name);
    if (event->call->sig.form == GYRE_BLOCKING) {
        put_head(name, 'X', event->began);
        put(",\"dur\":" MICROSECONDS, IN_MICROSECONDS(event->ended - event->began));
        put_arguments(event);
        return;
    }
    put_head(name, 'b', event->began);
    put(",\"id2\":{\"local\":\"%" PRIu64 "\"}", ++requests);
    put_arguments(event);
    put_head(name, 'e', event->ended);
    put(",\"id2\":{\"local\":\"%" PRIu64 "\"}}", requests);
}

void gyre_timeline_add(const gyre_event_t *event)
{
    GYRE_LOCK(&lock);
    if (descriptor >= 0 && written >= LONGEST_MIB * GYRE_MIB) {
        gyre_warn("the timeline has reached %d MiB, and ends here", LONGEST_MIB);
        gyre_timeline_close();
    }
    if (descriptor >= 0) {
        put_event(event);
        if (sizeof buffer - buffered < EVENT_BYTES || event->ended > flushed_at + GYRE_NS_PER_SECOND) {
            flushed_at = event->ended;
            flush();
        }
    }
}
