/* Escape text for messages, JSON and Prometheus. */
#include "component/insight/text.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define REPLACEMENT "\xef\xbf\xbd"

enum { MALFORMED = -1, LAST_CODE = 0x10ffff, PIECE_BYTES = 16 };

typedef struct {
    int32_t code;
    int bytes;
} character_t;

/* Open MPI cuts long names at a byte count, so even a well-meant name may end in half a character. */
static character_t decode(const unsigned char *at)
{
    static const int32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const character_t malformed = {MALFORMED, 1};
    if (*at < 0x80)
        return (character_t){*at, 1};
    if (*at < 0xc0 || *at >= 0xf8)
        return malformed;
    int bytes = *at < 0xe0 ? 2 : *at < 0xf0 ? 3 : 4;
    int32_t code = *at & (0x7f >> bytes);
    for (int i = 1; i < bytes; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return malformed;
        code = code << 6 | (at[i] & 0x3f);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < least[bytes] || code > LAST_CODE || surrogate ? malformed : (character_t){code, bytes};
}

/* With the two separators at which some readers end a line. */
static bool is_printable(int32_t code)
{
    return code >= ' ' && !(code >= 0x7f && code < 0xa0) && code != 0x2028 && code != 0x2029;
}

static int spell(gyre_format_t format, const unsigned char *at, character_t character, char piece[PIECE_BYTES])
{
    if (character.code == '\\' || (character.code == '"' && format != GYRE_FOR_PEOPLE))
        return snprintf(piece, PIECE_BYTES, "\\%c", *at);
    if (is_printable(character.code)) {
        memcpy(piece, at, (size_t)character.bytes);
        return character.bytes;
    }
    if (character.code == '\n')
        return snprintf(piece, PIECE_BYTES, "\\n");
    if (format == GYRE_FOR_JSON && character.code != MALFORMED)
        return snprintf(piece, PIECE_BYTES, "\\u%04x", (unsigned)character.code);
    if (format != GYRE_FOR_PEOPLE)
        return snprintf(piece, PIECE_BYTES, REPLACEMENT);
    int length = 0;
    for (int i = 0; i < character.bytes; i++)
        length += snprintf(piece + length, (size_t)(PIECE_BYTES - length), "\\x%02x", at[i]);
    return length;
}

char *gyre_text_escape(gyre_format_t format, const char *text, char *out, size_t room)
{
    size_t used = 0;
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        char piece[PIECE_BYTES];
        character_t character = decode(at);
        size_t length = (size_t)spell(format, at, character, piece);
        if (used + length >= room)
            break;
        memcpy(out + used, piece, length);
        used += length;
        at += character.bytes;
    }
    out[used] = 0;
    return out;
}
