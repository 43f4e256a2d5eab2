/* Fuzz the reader of topology files. Any text gives either an error that names its line, or a machine whose fabric is
 * sound and whose dump loads.
 *
 * As a test, this damages the project's own files in a fixed sequence of ways. With -DGYRE_LIBFUZZER it is a target
 * for libFuzzer: see docs/topology.md.
 */
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "tests/unit/topo_support.h"
#include "topo/sources.h"

static int accepted;

static void require(bool condition, const char *fault, const uint8_t *data, size_t bytes)
{
    if (condition)
        return;
    fprintf(stderr, "%s, for this input:\n", fault);
    fwrite(data, 1, bytes, stderr);
    abort();
}

static const char *machine_fault(const gyre_machine_t *machine)
{
    gyre_machine_t *replayed = test_replay(machine);
    bool replays = replayed && replayed->gpu_count == machine->gpu_count;
    gyre_machine_free(replayed);
    if (!replays)
        return "the dump does not replay";
    if (machine->gpu_count == 0)
        return NULL;
    char names[GYRE_NIC_NAME_BYTES];
    gyre_link_kind_t distance;
    gyre_machine_nearest_nics(machine, &machine->gpu[0].id, names, sizeof names, &distance);
    static gyre_fabric_t fabric;
    test_whole_fabric(machine, &fabric);
    return test_fabric_fault(&fabric);
}

/* Lays the text over a machine as discovery would leave it. */
static const char *merging_fault(const char *text, size_t bytes)
{
    static gyre_machine_t machine, file;
    memset(&machine, 0, sizeof machine);
    memset(&file, 0, sizeof file);
    gyre_read_text(&machine, "hwloc", test_hwloc_xml, strlen(test_hwloc_xml));
    gyre_read_text(&file, "fuzz", text, bytes);
    if (!gyre_model_merge(&machine, &file))
        return NULL;
    gyre_model_finish(&machine);
    return machine_fault(&machine);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    gyre_machine_t *machine;
    test_capture_start();
    gyre_status_t status = test_machine_parse("fuzz", (const char *)data, bytes, &machine);
    const char *said = test_capture_stop();
    if (status != GYRE_OK) {
        const char *place = strstr(said, "fuzz:");
        require(place && strtol(place + strlen("fuzz:"), NULL, 10) > 0, "the error names no line", data, bytes);
        require(strcmp(said + strcspn(said, "\t\r\n\033\177"), "\n") == 0, "the error is not one plain line", data,
                bytes);
        return 0;
    }
    accepted++;
    require(!*said, "a file that loads gives a message", data, bytes);
    const char *fault = machine_fault(machine);
    gyre_machine_free(machine);
    if (!fault)
        fault = merging_fault((const char *)data, bytes);
    require(!fault, fault, data, bytes);
    return 0;
}

#ifndef GYRE_LIBFUZZER
enum { ROUNDS = 4000, MAX_BYTES = 16384, MAX_DAMAGES = 3 };

typedef struct {
    char bytes[MAX_BYTES];
    size_t length;
} text_t;

static void replace(text_t *text, size_t at, size_t removed, const char *with, size_t added)
{
    if (text->length - removed + added >= MAX_BYTES)
        return;
    memmove(text->bytes + at + added, text->bytes + at + removed, text->length - at - removed + 1);
    memcpy(text->bytes + at, with, added);
    text->length += added - removed;
}

/* The stretch after the first of `marks` from a random place on, up to the next. */
static size_t pick(const text_t *text, const char *marks, size_t *length)
{
    size_t at = test_random((unsigned)text->length + 1);
    at += strcspn(text->bytes + at, marks);
    at += at < text->length;
    *length = strcspn(text->bytes + at, marks);
    return at;
}

static void damage(text_t *text, const text_t *donor)
{
    static const char *const values[] = {"", "0", "1", "-1", "255", "256", "99999999999999999999", "0x068000", "0.0.0"};
    size_t length, added;
    const char *marks = test_random(2) ? "\n" : "\"'";
    size_t at = pick(text, marks, &length);
    size_t from = pick(donor, marks, &added);
    const char *value = values[test_random(GYRE_LENGTH(values))];
    switch (test_random(5)) {
    case 0:
        replace(text, at, length, donor->bytes + from, added);
        break;
    case 1:
        replace(text, at, 0, donor->bytes + from, added);
        break;
    case 2:
        replace(text, at, length, value, strlen(value));
        break;
    case 3:
        replace(text, at + length - (length > 0), length > 0, &"0123456789abcdef"[test_random(16)], 1);
        break;
    default:
        replace(text, at, length > 0, &(char){(char)test_random(256)}, 1);
    }
}

int main(void)
{
    static text_t seeds[TEST_MACHINES + 2], text;
    for (size_t i = 0; i < GYRE_LENGTH(seeds); i++) {
        FILE *file = i < TEST_MACHINES ? fopen(test_machine_path(test_machine_names[i]), "r")
                                       : fmemopen((void *)test_hwloc_xml, strlen(test_hwloc_xml), "r");
        if (!file) {
            perror("tests/machines");
            return EXIT_FAILURE;
        }
        seeds[i].length = fread(seeds[i].bytes, 1, MAX_BYTES - 1, file);
        fclose(file);
    }
    for (int round = 0; round < ROUNDS; round++) {
        const text_t *seed = &seeds[test_random(GYRE_LENGTH(seeds))];
        text = *seed;
        for (unsigned i = test_random(MAX_DAMAGES) + 1; i > 0; i--)
            damage(&text, seed);
        LLVMFuzzerTestOneInput((const uint8_t *)text.bytes, text.length);
    }
    printf("%d of %d damaged files loaded\n", accepted, ROUNDS);
    /* Otherwise the damage is too heavy or too light to test both outcomes. */
    return accepted > ROUNDS / 10 && accepted < ROUNDS - ROUNDS / 10 ? EXIT_SUCCESS : EXIT_FAILURE;
}
#endif
