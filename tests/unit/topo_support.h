/* What the tests of topo/ share. */
#pragma once

#include "topo/model.h"

enum { TEST_MACHINES = 6 };

extern const char *const test_machine_names[TEST_MACHINES];

/* Two sockets, three GPUs, a PCIe switch, NVLinks, and two verbs devices, one of them down. hwloc itself loads it. */
extern const char test_hwloc_xml[];

/* Of a file in tests/machines, without its suffix. Valid until the next call. */
const char *test_machine_path(const char *name);

/* As gyre_machine_read, from a file's contents. `name` is for messages. */
gyre_status_t test_machine_parse(const char *name, const char *text, size_t bytes, gyre_machine_t **machine);

/* Among all of a machine's GPUs, or the first that a fabric has room for. */
void test_whole_fabric(const gyre_machine_t *machine, gyre_fabric_t *fabric);

/* What the fabric breaks of the promises in fabric.h, or NULL. */
const char *test_fabric_fault(const gyre_fabric_t *fabric);

/* The machine that its own dump gives, or NULL. */
gyre_machine_t *test_replay(const gyre_machine_t *machine);

/* Keeps what is written to stderr, until the second call returns it. */
void test_capture_start(void);
const char *test_capture_stop(void);

/* Below `limit`; the same sequence everywhere. */
unsigned test_random(unsigned limit);
