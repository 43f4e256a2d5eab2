/* Messages on standard error. */
#include "base/log.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

enum { PREFIX_BYTES = 128, MESSAGE_BYTES = 3900 }; /* together under PIPE_BUF, so ranks' lines do not interleave */

int gyre_log_level;

static char prefix[PREFIX_BYTES] = "gyre";

void gyre_log_identify(int rank, const char *host)
{
    snprintf(prefix, sizeof prefix, "gyre [rank %d on %s]", rank, host);
}

/* Messages quote what users wrote, which must neither end the line nor steer a terminal. */
static void replace_controls(char *text)
{
    char *out = text;
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        bool is_wide = at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0; /* U+0080 to U+009F in UTF-8 */
        *out++ = (char)(is_wide || *at < ' ' || *at == 0x7f ? '?' : *at);
        at += is_wide;
    }
    *out = '\0';
}

void gyre_log_write(const char *format, ...)
{
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    replace_controls(message);
    fprintf(stderr, "%s: %s\n", prefix, message);
}
