/* Messages on standard error. */
#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

enum { PREFIX_BYTES = 128, MESSAGE_BYTES = 3900 }; /* together under PIPE_BUF, so ranks' lines do not interleave */

int gyre_log_level;

static char prefix[PREFIX_BYTES] = "gyre";

void gyre_log_identify(int rank, const char *host)
{
    snprintf(prefix, sizeof prefix, "gyre [rank %d on %s]", rank, host);
}

void gyre_log_write(const char *format, ...)
{
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s: %s\n", prefix, message);
}
