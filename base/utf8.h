/* Read UTF-8 a character at a time. iconv does it alike in every locale of the program. */
#pragma once

#include <errno.h>
#include <iconv.h>
#include <string.h>
#include <wchar.h>

enum { GYRE_MALFORMED = -1, GYRE_LAST_CODE = 0x10ffff, GYRE_LONGEST_CHARACTER = 4 };

typedef struct {
    int code; /* or GYRE_MALFORMED, for one byte that starts no character */
    int bytes;
} gyre_character_t;

/* For one thread, until iconv_close. */
static inline iconv_t gyre_utf8_open(void)
{
    return iconv_open("WCHAR_T", "UTF-8");
}

static inline gyre_character_t gyre_utf8_next(iconv_t decoder, const char *text)
{
    wchar_t code = 0;
    char *in = (char *)text, *out = (char *)&code;
    size_t left = strnlen(text, GYRE_LONGEST_CHARACTER), room = sizeof code;
    int error = errno; /* which a caller may be about to report */
    iconv(decoder, &in, &left, &out, &room);
    errno = error;
    if (room > 0 || code > GYRE_LAST_CODE)
        return (gyre_character_t){GYRE_MALFORMED, 1};
    return (gyre_character_t){(int)code, (int)(in - text)};
}
