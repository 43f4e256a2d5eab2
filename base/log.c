/* Messages on standard error. */
#include "base/log.h"

#include "base/utf8.h"

#include <stdarg.h>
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
    iconv_t decoder = gyre_utf8_open();
    char *out = text;
    while (*text) {
        gyre_character_t character = gyre_utf8_next(decoder, text);
        int code = character.code == GYRE_MALFORMED ? (unsigned char)*text : character.code;
        if (code < ' ' || (code >= 0x7f && code < 0xa0))
            *out++ = '?';
        else
            out = (char *)memmove(out, text, (size_t)character.bytes) + character.bytes;
        text += character.bytes;
    }
    iconv_close(decoder);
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
